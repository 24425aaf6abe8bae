"""Renaming, merging and removing a class reaches every place where a device keeps its windows."""

import pytest

import motions
from cila.head import Head
from cila.messages import Ack, Label, Relabel, Undo
from cila_device.board import open_board
from cila_export.image import build_image
from rig import Rig


def teach(rig, command, motion, label):
    rig.play(motion, 4)
    assert rig.command(Label(command, rig.run(5).unfamiliar[-1].span, label)).learned


@pytest.fixture
def rig(tmp_path, snapshot):
    with Rig(tmp_path, snapshot) as rig:
        rig.loses = lambda message: isinstance(message, Ack)
        rig.run(1)
        yield rig


def uploaded(rig):
    rig.windows, rig.loses = {}, lambda message: False
    assert rig.run().waiting == rig.device.outbox.fullness == 0
    return [window.label for window in rig.windows.values()]


def test_a_merge_equals_never_having_misspelt(rig, snapshot):
    teach(rig, 1, "spin", "sipn")
    rig.play("spin", 3, label="Spin", seed=1)
    assert not rig.command(Relabel(2, "SIPN", "spin")).error
    rig.restart()
    assert [label.lower() for label in uploaded(rig)] == ["spin"] * 7
    right, probe = Head(snapshot), motions.windows("spin", 4, seed=2)
    right.teach(motions.windows("spin", 4), "Spin")
    right.teach(motions.windows("spin", 3, seed=1), "Spin")
    merged = Head.load(rig.folder / "head", snapshot)
    assert merged.labels == right.labels
    assert [it.distance for it in merged.classify(probe)] == pytest.approx(
        [it.distance for it in right.classify(probe)], rel=1e-3
    )


def test_a_repeated_rename_spares_later_lessons_and_a_bad_name_changes_nothing(rig):
    rig.command(Relabel(1, "spin", "twirl"))
    teach(rig, 2, "spin", "spin")
    rig.command(Relabel(1, "spin", "twirl"))
    assert "another label" in rig.command(Relabel(3, "spin", "unknown")).error
    assert (set(rig.play("spin", seed=1)), set(uploaded(rig))) == ({"spin"}, {"spin"})


def test_a_removed_class_leaves_no_window_on_disk(rig):
    def files_with(motion):
        samples = motions.segment(motion, 4).samples
        pieces = [*(row.tobytes() for row in samples[::50]), samples[:8, 0].tobytes()]
        return [path.name for path in rig.folder.iterdir() if any(it in path.read_bytes() for it in pieces)]

    teach(rig, 1, "spin", "spin")
    teach(rig, 2, "wave", "wave")
    assert "head" in files_with("spin")
    rig.command(Relabel(3, "spin"))
    assert files_with("spin") == [] and len(files_with("wave")) > 1
    assert (set(rig.play("spin", seed=1)), uploaded(rig)) == ({"unknown"}, ["wave"] * 4)


def test_lessons_that_wait_for_a_model_are_relabelled(tmp_path, snapshot):
    with Rig(tmp_path) as rig:
        for number, motion in enumerate(["spin", "wave"], 1):
            rig.restart()
            rig.play(motion)
            rig.command(Label(number, rig.run(1).recent, motion))
        rig.command(Relabel(3, "spin", "twirl"))
        rig.command(Relabel(4, "wave"))
        rig.offer(1, snapshot.data)
        rig.run()
        assert rig.taught == [("twirl", 4)]


def test_a_boards_lessons_are_renamed_removed_and_can_still_be_undone(tmp_path, snapshot):
    with open_board("qemu-m4", image=build_image(snapshot)) as board, Rig(tmp_path, snapshot, board) as rig:
        teach(rig, 1, "spin", "sipn")
        teach(rig, 2, "wave", "wave")
        rig.command(Relabel(3, "sipn", "spin"))
        rig.command(Relabel(4, "wave"))
        assert rig.play("spin", 1, seed=1) + rig.play("wave", 1, seed=1) == ["spin", "unknown"]
        rig.command(Undo(5, 1))
        assert (rig.play("spin", 1, seed=1), board.report().lessons) == (["unknown"], 0)

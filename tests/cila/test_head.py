from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cila.errors import InputError, StateError
from cila.head import CONTRAST_RATE, LESSONS_KEPT, Head
from cila.head_file import FORMAT, DamagedHead
from cila.snapshot import Snapshot
from motions import MOTIONS, windows

SAMPLES = Path(__file__).parents[1] / "samples" / "model"


def labels(head, label):
    return {each.label for each in head.classify(windows(label, 10, seed=5))}


def test_five_windows_teach_a_new_class_and_cost_the_others_nothing(snapshot):
    head = Head(snapshot)
    assert labels(head, "spin") == {"unknown"}
    head.teach(windows("spin", 5), "spin")
    assert [labels(head, each) for each in head.labels] == [{"still"}, {"walk"}, {"shake"}, {"spin"}]


def test_lessons_outlive_a_swap_and_meet_the_fleets_class_by_label(snapshot, later_snapshot, tmp_path):
    head = Head(snapshot, idempotency_key="7")
    head.teach(windows("wave", 5), "WAVE ")
    head.teach(windows("spin", 5), "spin")
    head.on(later_snapshot).save(tmp_path / "head")
    later, back = (Head.load(tmp_path / "head", each) for each in (later_snapshot, snapshot))
    assert (later.labels, later.idempotency_key) == (["still", "walk", "shake", "wave", "spin"], "7")
    assert (labels(later, "wave"), labels(later, "spin"), labels(back, "wave")) == (
        {"wave"},
        {"spin"},
        {"WAVE"},
    )


def test_the_contrastive_step_descends_infonce(snapshot):
    head, temperature = Head(snapshot), snapshot.metadata.temperature
    rival, own = np.float32(np.random.default_rng(0).normal(20, 0.3, (2, 32)))
    lesson = (rival + own) / 2
    head.update(rival, "rival")
    head.update(own, "own")
    expected = torch.tensor(head._prototypes)
    expected[-1] = torch.tensor((own + lesson) / 2)
    expected.requires_grad_()
    loss = -(-(torch.tensor(lesson) - expected).square().sum(1) / temperature).log_softmax(0)[-1]
    expected = expected - CONTRAST_RATE * temperature / 2 * torch.autograd.grad(loss, expected)[0]
    head.update(lesson, "own")
    assert loss > 0.1
    np.testing.assert_allclose(head._prototypes, expected.detach(), atol=1e-4)


def test_a_lesson_can_be_undone(snapshot):
    head = Head(snapshot)
    head.teach(windows("spin", 5), "spin", lesson=1)
    head.teach(windows("wave", 5), "oops", lesson=2)
    assert head.without(2).labels == ["still", "walk", "shake", "spin"]


def distances(head):
    return [each.distance for motion in MOTIONS for each in head.classify(windows(motion, 1, seed=5))]


def taught(snapshot, labellings):
    head = Head(snapshot)
    for number, (motion, count, label) in labellings.items():
        head.teach(windows(motion, count, seed=number), label, number)
    return head


labellings = st.tuples(st.sampled_from(list(MOTIONS)), st.integers(1, 47), st.sampled_from(["wave", "walk"]))


@settings(max_examples=15)
@given(st.lists(labellings, min_size=1, max_size=6), st.sets(st.integers(1, 6)))
@example([("wave", 15, "wave"), ("spin", 46, "wave")], {2})
def test_a_head_is_as_if_withdrawn_labels_were_never_given(snapshot, tmp_path_factory, labelled, withdrawn):
    numbered, path = dict(enumerate(labelled, 1)), tmp_path_factory.mktemp("undo") / "head"
    (live := taught(snapshot, numbered)).save(path)
    head = Head.load(path, snapshot)
    assert distances(head) == pytest.approx(distances(live), rel=1e-3, abs=0.01)
    for number in withdrawn:
        head = head.without(number)
    never = taught(snapshot, {number: each for number, each in numbered.items() if number not in withdrawn})
    assert (head.lessons, head.labels) == (never.lessons, never.labels)
    assert distances(head) == pytest.approx(distances(never), rel=1e-3, abs=0.01)


def test_lessons_are_bounded_and_the_longest_superseded_go_first(snapshot):
    head, spin = Head(snapshot), windows("spin", 40)
    head.teach(windows("wave", 2), "wave")
    for _ in range(3):
        head.teach(spin, "spin")
    assert [each.label for each in head.lessons] == 2 * ["wave"] + LESSONS_KEPT * ["spin"]
    for number in range(1, 16):
        head.teach(spin, "spin", number)
    before = [each for each in head.lessons if each.label == "wave"]
    head.teach(spin, "wave", 16)
    assert len(head.lessons) == 2 * LESSONS_KEPT + 325  # 1 MB of windows of 3,072 bytes.
    assert {each.number for each in head.lessons} == {0, *range(4, 17)}
    assert [each for each in head.without(16).lessons if each.label == "wave"] == before


def test_any_damage_is_named(snapshot, tmp_path):
    taught(snapshot, {1: ("spin", 3, "spin")}).save(path := tmp_path / "head")
    whole = path.read_bytes()
    assert FORMAT.with_checksum(whole) == whole
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in [*range(400), 5000]]
    wiped = [whole[:at] + 512 * byte + whole[at + 512 :] for at in (0, 4096) for byte in (b"\0", b"\xff")]
    for data in *flipped, *wiped, whole[:-1], b"":
        path.write_bytes(data)
        with pytest.raises(DamagedHead, match="head is damaged"):
            Head.load(path, snapshot)


def test_each_version_opens_and_version_1_shows_a_wiped_sector(tmp_path):
    snapshot = Snapshot.load(SAMPLES / "1.onnx")
    first, second = (Head.load(SAMPLES / name, snapshot) for name in ("1.head", "2.head"))
    assert first.lessons == second.lessons != []
    window = first.lessons[0].window
    (tmp_path / "head").write_bytes((SAMPLES / "1.head").read_bytes().replace(window, b"\xff" * len(window)))
    with pytest.raises(DamagedHead):
        Head.load(tmp_path / "head", snapshot)


def test_saving_replaces_only_a_head(snapshot, tmp_path):
    later = msgspec.msgpack.encode({"format": 3})
    for data, complaint in (b"x,y\n1,2\n", "not overwritten"), (later, "upgrade"):
        (path := tmp_path / "file").write_bytes(data)
        with pytest.raises(StateError, match=complaint):
            Head(snapshot).save(path)
        assert path.read_bytes() == data


def test_a_bad_lesson_changes_nothing(snapshot):
    head = Head(snapshot)
    for batch, label in (windows("spin", 2) * np.float32("nan"), "spin"), (windows("spin", 2), "Unknown"):
        with pytest.raises(InputError):
            head.teach(batch, label)
    assert (head.lessons, head.labels) == ([], ["still", "walk", "shake"])


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"rate_hz": 25.0}, "50 Hz instead of 25 Hz"), ({"units": ("g",) * 3 + ("",) * 3}, "m/s² instead of g")],
)
def test_a_head_refuses_a_snapshot_of_another_signal(snapshot, tmp_path, change, complaint):
    def with_signal(**fields):
        changed = Snapshot(snapshot.data)
        signal = replace(snapshot.metadata.signal, **fields)
        changed.metadata = msgspec.structs.replace(snapshot.metadata, signal=signal)
        return changed

    head = taught(with_signal(shown=("m/s²",) * 3 + ("",) * 3), {1: ("spin", 1, "spin")})
    head.save(tmp_path / "head")
    for move in head.on, partial(Head.load, tmp_path / "head"):
        with pytest.raises(StateError, match=complaint):
            move(with_signal(**change))

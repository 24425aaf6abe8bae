"""After an undo, a device is as if that label had never been given."""

import pytest

import motions
from cila.files import locked
from cila.head import Head
from cila.messages import Ack, Label, Span, Undo
from rig import Rig


@pytest.fixture
def rig(tmp_path, snapshot):
    with Rig(tmp_path) as rig:
        rig.offer(1, snapshot.data)
        rig.run(3)
        yield rig


def stored(rig):
    return Head.load(rig.folder / "head", rig.device.updates.snapshot).lessons


def label(rig, command, motion, windows, name):
    rig.play(motion, windows, seed=command)
    now = rig.device.recent
    span = Span(now.session_id, now.stop_s - 2.56 * windows, now.stop_s)
    assert rig.command(Label(command, span, name)).windows == windows


def test_withdrawing_a_long_label_gives_back_the_one_that_it_superseded(rig):
    label(rig, 1, "wave", 15, "wave")
    first = stored(rig)
    label(rig, 2, "spin", 46, "wave")
    assert set(rig.play("wave")) == {"unknown"}
    rig.restart()
    rig.run()
    rig.command(Undo(3, 2))
    assert (set(rig.play("wave")), set(rig.play("spin")), stored(rig)) == ({"wave"}, {"unknown"}, first)


def test_a_bout_ends_with_another_label_or_a_minutes_pause(rig):
    for name, pause_s in ("spin", 0), ("Spin", 50), ("spin", 70), ("wave", 0), ("spin", 0):
        rig.now += pause_s
        rig.play("spin", 1, label=name)
    rig.run()
    numbers = [window.command for window in rig.windows.values()]
    assert all(numbers) and [numbers.index(number) for number in numbers] == [0, 0, 2, 3, 4]


def test_a_bout_can_be_withdrawn_while_it_goes_on(rig):
    rig.play("wave", 4, label="wave")
    rig.play("spin", 4, label="spin")
    rig.run(1)
    number = list(rig.windows.values())[-1].command
    rig.play("spin", 4, label="spin", continues=True)  # These are still in the outbox.
    assert not rig.command(Undo(9, number)).error
    assert set(rig.play("spin", 4, label="spin", continues=True) + rig.play("spin")) == {"unknown"}
    rig.restart()
    assert (rig.run().waiting, len(rig.windows)) == (0, 8)
    assert [each.label for each in stored(rig)] == ["wave"] * 4
    rig.play("spin", 4, label="spin")
    assert set(rig.play("spin", seed=1)) == {"spin"}


def test_an_undo_spares_the_other_windows_in_the_outbox(rig):
    rig.loses = lambda message: isinstance(message, Ack)
    label(rig, 1, "wave", 2, "wave")
    label(rig, 2, "spin", 3, "spin")
    rig.command(Undo(3, 1))
    rig.windows.clear()
    rig.loses = lambda message: False
    assert rig.run().waiting == 0
    assert [window.label for window in rig.windows.values()] == ["spin"] * 3


def test_an_undo_that_comes_while_there_is_no_model_takes_effect_with_one(rig):
    label(rig, 1, "spin", 4, "spin")
    orders, rig.orders = rig.orders, {}
    rig.store.write("DELETE FROM chunks")
    rig.restart()
    rig.run()
    assert not rig.command(Undo(2, 1)).error and not rig.device.updates.snapshot
    rig.orders = orders
    rig.run()
    assert set(rig.play("spin")) == {"unknown"}


@pytest.mark.parametrize("undone", [False, True])
def test_a_runner_and_another_writer_keep_each_others_lessons(rig, snapshot, undone):
    label(rig, 1, "spin", 3, "spin")
    rig.play("walk", 2, label="walk")  # Learned, but not yet saved.
    with locked(rig.folder):
        head = Head.load(rig.folder / "head", snapshot)
        head.teach(motions.windows("wave", 4), "wave")
        head.save(rig.folder / "head")
    if undone:
        rig.command(Undo(2, 1))
    rig.run(61)
    assert set(rig.play("wave", seed=1)) == {"wave"}
    rig.restart()
    rig.device.rest()
    assert [each.label for each in stored(rig)] == ["spin"] * 3 * (not undone) + ["wave"] * 4 + ["walk"] * 2

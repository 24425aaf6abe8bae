"""Each update's cost reaches the gateway once, under the release that it belongs to."""

import pytest

from cila.messages import MAX_COST_ROWS, Label
from cila_device.board import open_board
from cila_export.image import build_image
from rig import Rig


@pytest.fixture
def rig(tmp_path, snapshot):
    with Rig(tmp_path) as rig:
        rig.offer(1, snapshot.data)
        rig.run()
        yield rig


def rows(rig):
    return [(row.operation, row.release) for row in rig.costs.values()]


@pytest.mark.parametrize("is_released", [True, False])
def test_a_candidate_pays_for_its_own_transfer_and_trial(rig, later_snapshot, is_released):
    first = rig.orders["release"]
    rig.offer(2, later_snapshot.data, trial=True)
    rig.run()
    rig.play("walk", 3)
    rig.play("walk", 2)
    assert {spent.operation for spent in rig.run().spent} == {"transfer", "swap", "inference"}
    rig.orders |= {"trial": False} if is_released else {"release": first}
    assert rig.run(20).costs == ()
    assert (
        rows(rig)
        == [("transfer", 1), ("swap", 1), ("transfer", 2), ("trial", 2)] + [("swap", 2)] * is_released
    )
    transfer, trial = list(rig.costs.values())[2:4]
    assert (transfer.bytes, trial.windows, trial.bytes) == (len(later_snapshot.data), 5, 5 * 6 * 128 * 4)


def test_a_lesson_is_its_embedding_its_step_and_its_storing(rig):
    rig.play("spin", 6)
    rig.command(Label(1, rig.device.recent, "spin"))
    [update] = [spent for spent in rig.run().spent if spent.operation == "update"]
    row = list(rig.costs.values())[-1]
    assert (row.operation, row.release, row.windows, row.seconds) == ("lesson", 1, 6, update.seconds)
    assert [part.operation for part in row.parts] == ["embedding", "head step", "storing"]
    assert 0 < sum(part.seconds for part in row.parts) <= row.seconds


def test_a_boards_lesson_has_the_same_parts(tmp_path, snapshot):
    with open_board("qemu-m4", image=build_image(snapshot)) as board, Rig(tmp_path, snapshot, board) as rig:
        rig.play("spin", 2, label="spin")
        rig.device.rest()
        inference = rig.run(1).spent[0]
    [row] = rig.costs.values()
    embedding, step, storing = row.parts
    assert [part.operation for part in row.parts] == ["embedding", "head step", "storing"]
    assert embedding.seconds == pytest.approx(inference.seconds, rel=0.1)
    assert embedding.seconds > 10 * step.seconds > 0
    assert storing.seconds == pytest.approx(2 * (0.085 + (32 + 6 * 128) * 41e-6), rel=0.02)
    assert row.seconds == pytest.approx(embedding.seconds + step.seconds + storing.seconds)


def test_lessons_that_are_stored_together_share_a_row(rig):
    for seed in range(5):
        rig.play("spin", 1, label="spin", seed=seed)
    rig.run(70)
    assert [row.windows for row in rig.costs.values() if row.operation == "lesson"] == [5]


def test_rows_wait_through_an_earlier_gateway_and_a_restart(rig):
    rig.stores_reports, count = False, MAX_COST_ROWS + 5
    rig.play("spin", 1)
    for number in range(count):
        rig.command(Label(1 + number, rig.device.recent, "spin"))
    assert len(rig.run().costs) == MAX_COST_ROWS
    rig.restart()
    rig.stores_reports = True
    assert rig.run(20).costs == ()
    assert rows(rig)[2:] == [("lesson", 1)] * count

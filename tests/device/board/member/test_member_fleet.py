"""A board's own C against a real gateway and store, on a clock that the test turns."""

from dataclasses import replace

import numpy as np
import pytest

import gestures
import motions
import tones
from boards import edited
from cila.errors import InputError
from cila.marked import marked_takes
from cila.messages import Fetch, Span, new_id, thinned
from cila.signal import Segment
from members import HostedMember, release
from motions import SIGNAL
from tones import SMALL

WINDOW_S = SIGNAL.window / SIGNAL.rate_hz


def move(board, motion, windows=4, seed=1, lost=0):
    return board.sense(motions.segment(motion, windows, seed).samples, lost)


def hum(board, state, windows, seed=1):
    return board.sense(tones.segment(state, windows, seed).samples)


def since(station, seconds):
    """The span of the last so many seconds of samples, however long ago they came."""
    station.run(6)
    status = station.status("wrist")
    stop_s = status.recent.stop_s - status.silent_s
    return Span(status.recent.session_id, stop_s - seconds - 1e-3, stop_s + 1e-3)


def done(station, command):
    station.run(3)
    return station.fleet.wait(command, 0)


def label(station, name, seconds):
    batch = station.fleet.label("wrist", name, since(station, seconds))
    return batch, done(station, batch.command)


def test_it_runs_a_release_and_reports_as_a_runner_does(join, snapshot, image):
    station, board = join(SIGNAL)
    release(station.folder, snapshot)
    station.run(3)
    assert move(board, "walk", 9) + move(board, "shake") == 9 * ["walk"] + 4 * ["shake"]
    station.run(6)
    status = station.status("wrist")
    assert (status.model, status.windows, status.refused, status.trouble) == (1, 13, {}, "")
    assert status.guess.label == "shake"
    assert [(it.label, it.span.start_s) for it in status.events] == [
        ("walk", 0),
        ("shake", pytest.approx(9 * WINDOW_S)),
    ]
    assert {(it.operation, it.bytes) for it in station.fleet.costs()} == {
        ("transfer", len(image)),
        ("swap", len(image)),
    }
    assert [(it.operation, it.count) for it in status.spent] == [("inference", 13)]
    assert station.fleet.drift_summary(1e6, 1, "wrist")
    assert status.received == 0  # Unlabelled signal stays on it.


def test_a_label_is_learned_uploaded_kept_and_undone(join, snapshot):
    station, board = join(SIGNAL, snapshot)
    assert "Écrire" not in move(board, "wave", 5)
    batch, answer = label(station, "Écrire", 5 * WINDOW_S)
    assert (answer.windows, answer.learned) == (5, True)
    [stored] = station.fleet.signal_of(batch.id)
    np.testing.assert_array_equal(stored.array, motions.segment("wave", 5, 1).samples)
    board.restart()
    assert move(board, "wave", 2, seed=2) == 2 * ["Écrire"]
    station.fleet.withdraw(batch.id)
    station.run(3)
    assert "Écrire" not in move(board, "wave", 2, seed=2)


def test_a_label_costs_the_stream_no_window_and_spans_no_gap(join, snapshot):
    station, board = join(SIGNAL, snapshot)
    samples = motions.segment("walk", 6, 1).samples
    seen = len(board.sense(samples[:200])) + len(board.sense(samples[200:500], lost=50))
    batch, answer = label(station, "walk", 60)
    assert (seen, answer.windows) == (3, 3)
    assert [it.start_s for it in station.fleet.signal_of(batch.id)] == [0, 5]
    assert len(board.sense(samples[500:584])) == 1


def test_it_starts_a_fleet_that_has_no_model(join):
    station, board = join(SIGNAL, trains=True, rollout={"canaries": 0})
    for motion in "walk", "shake":
        assert move(board, motion, 20) == []
        _, answer = label(station, motion, 20 * WINDOW_S)
        assert (answer.windows, answer.learned) == (20, False)
    station.fleet.train()
    station.run(4)
    assert move(board, "shake", 2, seed=2) + move(board, "walk", 2, seed=2) == 2 * ["shake"] + 2 * ["walk"]


def test_the_gateway_finds_its_takes_and_it_starts_a_fleet_of_gestures(join):
    station, board = join(
        replace(gestures.GESTURE, window=128, kind=""),
        trains=True,
        learning={"kind": "gesture", "steps": 10},
        rollout={"canaries": 0},
    )
    rng = np.random.default_rng(0)
    for name in "left", "circle":
        board.sense(samples := gestures.stream(12 * [name], rng)[0])
        assert label(station, name, len(samples) / 50)[1].windows == 12
    station.fleet.train()
    station.run(4)
    assert board.sense(gestures.stream(["circle", "left"], rng)[0]) == ["circle", "left"]

    board.sense(samples := gestures.stream(4 * ["zigzag"], rng)[0][90:-60])
    batch, answer = label(station, "zigzag", len(samples) / 50)
    assert (answer.windows, answer.learned) == (4, True)
    expected = marked_takes(Segment(samples, "zigzag"), station.status().signal)
    for stored, take in zip(station.fleet.signal_of(batch.id), expected, strict=True):
        np.testing.assert_array_equal(stored.array, take.samples)
    assert board.sense(gestures.stream(["zigzag", "left"], rng)[0]) == ["zigzag", "left"]

    board.sense(gestures.rest(20, rng))
    assert "No take stands out" in label(station, "lift", 15)[1].error
    board.sense(samples := gestures.stream(3 * ["lift"], rng)[0])
    assert board.label("lift", len(samples) / 50) == []
    assert board.sense(gestures.stream(["lift"], rng)[0]) == ["lift"]


def test_with_no_network_it_learns_and_its_outbox_is_bounded(join, snapshot):
    station, board = join(SIGNAL, snapshot)
    board.connect(False)
    move(board, "wave", 20)
    assert board.label("wave", 20 * WINDOW_S) == []
    move(board, "wave", 20, seed=2)
    assert "outbox had no room" in board.label("wave", 20 * WINDOW_S)[0]
    assert move(board, "wave", 1, seed=3) == ["wave"]
    assert "printable ASCII" in board.label("unknown", 10)[0]
    board.connect(True)
    station.run(3)
    status = station.status("wrist")
    assert (status.received, status.dropped, status.waiting) == (32, 8, 0)

    board.connect(False)
    board.label("wave", 3 * WINDOW_S)
    board.restart()
    station.run(3)
    assert station.status("wrist").received == 35


def test_a_label_that_the_outbox_cannot_hold_is_refused_whole(join, small_snapshot):
    station, board = join(SMALL, small_snapshot)
    hum(board, "fault", 40)
    assert "mark a shorter segment" in label(station, "fault", 4)[1].error
    assert "fault" not in hum(board, "fault", 2) and station.status("wrist").received == 0


@pytest.mark.parametrize(("window", "error"), [(512, ""), (560, "so large a window")])
def test_it_uploads_a_window_of_3072_values(join, window, error):
    station, board = join(replace(SIGNAL, window=window))
    move(board, "walk", 5)
    assert error in label(station, "walk", 60)[1].error
    assert station.status("wrist").received == (not error)


def test_renaming_and_removing_a_class_reach_lessons_and_outbox(join, snapshot):
    station, board = join(SIGNAL, snapshot)
    for motion in "wave", "spin":
        move(board, motion)
        label(station, motion, 4 * WINDOW_S)
    station.fleet.classes.rename("wave", "Über")
    station.fleet.classes.remove("spin")
    station.run(4)
    assert move(board, "wave", 1, seed=2) == ["Über"] and move(board, "spin", 1, seed=2) != ["spin"]


def test_a_fetch_gives_the_samples_and_an_outline_what_python_would(join):
    station, board = join(SIGNAL)
    board.sense(samples := motions.segment("walk", 11, 1).samples[:-3])
    span, answers = since(station, 60), []
    for outline in False, True:
        with station.store.db.transaction():
            command = station.store.send("wrist", Fetch(new_id(), span, outline))
        station.restart()
        station.run(6)
        answers.append(done(station, command))
    np.testing.assert_array_equal(answers[0].samples.array, samples[-512:])
    assert answers[1].outline.step == 3
    np.testing.assert_array_equal(answers[1].outline.array, thinned(samples, 3))


def test_it_uploads_unlabelled_windows_only_if_asked(join, snapshot):
    station, board = join(SIGNAL, snapshot, triggers={"sample_every": 3})
    move(board, "walk", 9)
    station.run()
    assert station.status().windows == {"unlabelled": 3}


def test_an_alert_and_its_excerpt_outlast_an_outage_and_a_reset(join, small_snapshot):
    station, board = join(SMALL, small_snapshot, settings={"settle_s": 6})
    assert station.status("wrist").normal == "settling"
    hum(board, "slow", 70)
    station.run()
    assert station.status("wrist").normal == "learned"
    board.connect(False)
    hum(board, "fault", 10)
    hum(board, "slow", 20, seed=2)
    station.run(12)
    board.restart()
    station.run(3)
    [alert] = station.fleet.alerts()
    assert alert.ended and alert.peak > 1
    assert (alert.span.start_s, alert.span.stop_s) == pytest.approx((7, 8), abs=0.11)
    [group] = station.fleet.queue.groups()
    [segment] = group.segments
    batch = station.fleet.label("wrist", "fault", segment.span)
    assert done(station, batch.command).windows == segment.windows >= 9
    assert not station.fleet.queue.groups() and hum(board, "fault", 2, seed=3) == 2 * ["fault"]


def test_the_operator_shapes_its_normal(join, small_snapshot):
    station, board = join(SMALL, small_snapshot)
    normal = station.fleet.normal
    assert not done(station, normal.settle("wrist", 6)).error
    hum(board, "slow", 60)
    hum(board, "between", 20)
    span = since(station, 2)
    assert station.status("wrist").alert
    assert done(station, normal.mark("wrist", span)).windows == 20
    hum(board, "between", 12, seed=2)
    station.run()
    assert not station.status("wrist").alert
    hum(board, "fault", 6)
    station.run(6)
    [group] = station.fleet.queue.groups()
    [(_, command)] = station.fleet.queue.dismiss(group.id)
    assert not done(station, command).error and not station.fleet.queue.groups()
    assert not done(station, normal.forget("wrist")).error
    board.restart()
    station.run()
    assert station.status("wrist").normal == "none"


def test_it_reports_a_sensor_that_is_silent_stuck_or_unplugged(join, snapshot):
    station, board = join(SIGNAL, snapshot)
    states = []
    for fault in (
        lambda: station.run(10),
        lambda: move(board, "walk"),
        lambda: board.sense(np.ones((3100, 6))),
        lambda: board.ask("U", b"\1"),
    ):
        fault()
        station.run(6)
        states.append(((status := station.status("wrist")).sensor, status.guess is not None))
    assert states == [("silent", False), ("ok", True), ("constant", False), ("unplugged", False)]


def test_a_canary_tries_a_release_in_shadow_and_the_fleet_can_go_back(join, snapshot, later_snapshot):
    station, board = join(SIGNAL, rollout={"trial_windows": 12})
    release(station.folder, snapshot)
    station.run(3)
    release(station.folder, later_snapshot, "trial")
    station.run(3)
    assert station.status("wrist").update == "trial" and move(board, "wave", 1) != ["wave"]
    move(board, "walk", 12)
    station.run(7)
    assert "1 for, 0 against" in station.fleet.events()[0].text and move(board, "wave", 1) == ["wave"]
    assert {it.operation for it in station.fleet.costs(model=2)} == {"transfer", "trial", "swap"}


def test_a_canary_votes_against_a_model_that_changes_its_answers(join, small_snapshot, small_image):
    station, board = join(SMALL, rollout={"trial_windows": 12})
    release(station.folder, small_snapshot)
    station.run(3)
    swapped = small_image.replace(b"slow", b"\1" * 4).replace(b"fast", b"slow").replace(b"\1" * 4, b"fast")
    release(station.folder, small_snapshot, "trial", edited(swapped))
    station.run(3)
    assert hum(board, "slow", 12) == 12 * ["slow"]
    station.run(7)
    assert "kept the class of only 0 of 12" in station.fleet.models()[0].reason
    assert (station.status("wrist").model, station.status("wrist").update) == (1, "")


def test_the_gateway_matches_channels_and_the_board_takes_the_rate(join, small_snapshot, snapshot):
    sensor = replace(SIGNAL, channels=("t", "Z", "x", "y"), units=("",) * 4)
    station, board = join(sensor)
    release(station.folder, small_snapshot)
    station.run(3)
    samples = tones.segment("fast", 3, 1).samples
    assert board.rate_hz == 320 and board.sense(samples[:, [0, 2, 0, 1]] * [9, 1, 1, 1]) == 3 * ["fast"]
    release(station.folder, snapshot)
    station.run(3)
    assert "refused: The board's sensor does not suit the model" in station.status("wrist").update

    release(station.folder, small_snapshot)
    station.run(3)
    board.reflash(SMALL)
    assert board.sense(samples) == []  # Until the gateway has matched the new channels.
    station.run(3)
    assert board.sense(samples) == 3 * ["fast"]


def test_flashing_again_keeps_its_model_and_another_fleet_gets_no_windows(join, snapshot, later_snapshot):
    station, board = join(SIGNAL, snapshot)
    release(station.folder, later_snapshot)
    station.run(3)
    board.reflash(SIGNAL, snapshot)
    board.connect(False)
    assert move(board, "wave", 1) == ["wave"]
    move(board, "spin")
    board.label("spin", 4 * WINDOW_S)
    board.close()

    station, board = join(SIGNAL, name="another")
    assert move(board, "wave", 1) + move(board, "spin", 1) == ["wave", "spin"]
    release(station.folder, snapshot)
    station.run(3)
    assert (station.status("wrist").model, station.status("wrist").received) == (1, 0)


def test_it_runs_alone_with_no_enrolment(program, tmp_path, snapshot):
    board = HostedMember(program, tmp_path / "flash", None).reflash(SIGNAL, snapshot)
    move(board, "wave")
    assert board.label("wave", 4 * WINDOW_S) == []
    board.reflash(SIGNAL)
    assert move(board, "wave", 1, seed=2) + move(board, "walk", 1) == ["wave", "walk"]
    with pytest.raises(InputError, match="does not suit this model"):
        board.reflash(SMALL, snapshot)


def test_a_power_cut_at_any_write_leaves_a_whole_release_and_a_whole_label(join, small_snapshot, small_image):
    station, board = join(SMALL, small_snapshot, rollout={"canaries": 0})
    blank, outcomes = board.flash.read_bytes(), set()
    for cut_at in range(1, 1000):
        board.close()
        board.flash.write_bytes(blank)
        model = release(station.folder, small_snapshot, image=edited(small_image, snapshot=cut_at))
        board.restart(cut_at)
        station.run(2)
        hum(board, "fault", 2)
        before = station.status("wrist").received
        board.label("fault", 0.2)
        station.run(3)
        status = station.status("wrist")
        outcomes.add((hum(board, "fault", 1) == ["fault"], status.received - before))
        assert (status.model, status.waiting, status.refused) == (model, 0, {})
        if board.cuts < cut_at:
            break
    assert cut_at > 35 and outcomes == {(True, 2), (False, 0)}

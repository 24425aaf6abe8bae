"""Anomalies, alerts and a board's own normal, against the same windows in Python."""

import ctypes
import gzip
from pathlib import Path

import numpy as np
import onnx
import pytest

import motions
import tones
from boards import assert_agrees, edited
from cila.errors import StateError
from cila.head import LESSONS_KEPT, NORMAL_CENTRES, Head
from cila.microcontroller import Kind, Report
from cila.monitor import Monitor
from cila.signal import Segment, Signal
from cila.snapshot import Snapshot
from cila_export.image import build_image
from cila_export.state import State
from cila_train.settings import Settings

SAMPLES = Path(__file__).parents[2] / "samples"
PROBES = tones.windows("slow fast between fault", 2, seed=7)
SETTLE_S = 12 * tones.SMALL.window / tones.SMALL.rate_hz - 0.01  # Twelve windows.


def flagged(board):
    return [each.anomaly >= 1 for each in board.predict(PROBES)[0]][::2]


def feed(host, windows):
    """As from the board's own sensor. Gives each window's prediction."""
    for window in windows:
        host.feed(window.T)
        yield host.last_prediction


def test_the_fleets_centres_the_lessons_and_the_sensitivity(start, small_snapshot):
    board, head = start(), Head(small_snapshot)
    assert flagged(board) == [False, False, True, True]
    assert_agrees(board, head, PROBES)
    for learner in board, head:
        learner.teach(tones.windows("between", LESSONS_KEPT), "between")
    assert flagged(board) == [False, False, False, True]
    assert_agrees(board, head, PROBES)
    board.sensitivity = head.sensitivity = 50.0
    assert_agrees(board, head, PROBES)
    predictions, outputs = board.classify(PROBES)
    assert {each.label for each in predictions} == {"unknown"}
    np.testing.assert_equal(outputs, small_snapshot.run(PROBES))


def test_a_class_without_centres_is_judged_by_its_prototype(host):
    state = State.new(tones.SMALL, Settings(steps=2, prototype_views=100))
    state, _ = state.learned([tones.segment(each, 30) for each in ("slow", "fast")])
    state.regions.pop("fast")
    snapshot = state.with_snapshot(state.learner.replay.examples).snapshot
    assert "regions.judged" in {each.name for each in onnx.load_from_string(snapshot.data).graph.initializer}
    (board := host.boot()).install(snapshot, build_image(snapshot))
    assert_agrees(board, Head(snapshot), PROBES)


def test_a_full_normal_merges_as_pythons_does(host, board, snapshot, image, mixed):
    head = Head(snapshot)
    for learner in board, head:
        learner.teach(motions.windows("wave", 3), "wave")
        for seed in range(6):
            for label in "walk", "spin", "still":
                learner.learn_normal(motions.windows(label, 9, seed))
                learner.learn_normal(motions.windows(label, 2, seed + 50), continues=True)
    assert board.has_normal and board.report().normal_centres == NORMAL_CENTRES
    assert_agrees(board, head, mixed)
    board.store()
    (board := host.boot()).install(snapshot, image)
    assert_agrees(board, head, mixed)


def test_a_normal_outlives_releases_until_it_is_forgotten(host, start, small_snapshot):
    board, head = start(), Head(small_snapshot)
    for learner in board, head:
        learner.learn_normal(np.concatenate([tones.windows("between", 12), np.nan * PROBES[:1]]))
    later = tones.snapshot("slow fault")  # With other deviations.
    for snapshot in later, small_snapshot, later:
        board.install(snapshot, build_image(snapshot))
        assert_agrees(board, head.on(snapshot), PROBES)
    board = start()
    assert flagged(board) == [True, True, False, True]
    board.forget_normal()
    assert not board.has_normal and not start().has_normal
    assert_agrees(start(), Head(small_snapshot), PROBES)


def test_a_normal_is_kept_under_a_model_that_is_too_old_for_it(host, board, snapshot, image):
    old = Snapshot.load(SAMPLES / "model/1.onnx")
    board.learn_normal(motions.windows("spin", 4))
    board.install(old, build_image(old))
    assert not board.has_normal
    signal = old.metadata.signal
    windows = np.random.default_rng(0).random((3, len(signal.channels), signal.window), np.float32)
    assert_agrees(board, Head(old), windows)
    with pytest.raises(StateError, match="too old to learn a normal"):
        board.learn_normal(windows)
    board.install(snapshot, image)
    assert board.has_normal


def test_a_board_alone_settles_and_then_alerts_as_python_does(host, start, small_snapshot):
    start(settle_s=SETTLE_S, sensitivity=1.2)
    head, monitor = Head(small_snapshot, sensitivity=1.2), Monitor()
    settling = tones.windows("between", 12)
    later = tones.windows("between fault between between", 9, seed=2)
    changes = []
    for index, window in enumerate(np.concatenate([settling, later])):
        if index == 12:
            head.learn_normal(settling)
        if index == 24:
            host.library.restart()
            monitor.restart()
        [theirs], [ours] = feed(host, [window]), head.classify(window[None])
        score = monitor.see(ours.anomaly, smooth=head.uses_normal)
        assert (theirs.anomaly, theirs.smoothed_anomaly) == pytest.approx((ours.anomaly, score), rel=0.02)
        assert theirs.is_alerting == monitor.is_alerting
        changes += [theirs.is_alerting] * theirs.alert_changed
    assert changes == [True, False, True, False]  # The fleet never saw "between", and nobody saw the fault.
    assert_agrees(start(settle_s=SETTLE_S), Head(small_snapshot, normal=head.normal), PROBES)


def test_settling_goes_on_after_a_reset_and_skips_windows_that_overlap(host, start, small_snapshot):
    settling = tones.windows("between", 12)
    board = start(settle_s=SETTLE_S, hop=8)
    list(feed(host, settling[:7]))
    assert (board.report().settling, board.has_normal) == (5, False)
    board = start(settle_s=SETTLE_S, hop=8)
    assert board.report().settling == 6
    list(feed(host, settling[6:]))
    (head := Head(small_snapshot)).learn_normal(settling[:6])
    head.learn_normal(settling[6:])
    assert_agrees(board, head, PROBES)
    board.forget_normal()
    assert board.report().settling == 12
    board.learn_normal(settling[:1])
    assert board.has_normal


def test_a_call_adds_a_period_to_the_normal(host, start, small_snapshot):
    board, head, slow = start(), Head(small_snapshot), tones.windows("slow", 12)
    for learner in board, head:
        learner.learn_normal(tones.windows("between", 12))
    assert host.library.settle(ctypes.c_float(SETTLE_S)) == 0
    assert_agrees(board, Head(small_snapshot), slow)
    head.learn_normal(slow)
    assert board.has_normal
    assert_agrees(start(), head, PROBES)


def test_power_cut_in_every_flash_operation_of_a_normal(host, start):
    def anomaly():
        return start().predict(PROBES[-1:])[0][0].anomaly

    def change(cut_at, forget=False):
        (board := start()).learn_normal(PROBES[-2:-1])
        host.cut_at.value = cut_at
        try:
            board.forget_normal() if forget else board.store()
        except OSError:
            assert cut_at
        return host.operations.value

    without = anomaly()
    (board := start()).learn_normal(tones.windows("between", 4))
    board.store()
    before, old = host.store.copy(), anomaly()
    operations, new = change(0), anomaly()
    assert len({without, old, new}) == 3 and operations > 100
    for cut_at in range(1, operations + 1):
        host.store[:] = before
        change(cut_at)
        assert (after := anomaly()) in (old, new)
        change(2)  # A second cut must not take the only whole copy.
        assert anomaly() == after
    for cut_at in 1, 2:
        host.store[:] = before
        change(cut_at, forget=True)
        assert anomaly() in (old, without)


def test_one_damaged_copy_of_a_normal_costs_nothing_and_two_are_named(host, start):
    (board := start()).learn_normal(tones.windows("between", 4))
    board.store()
    host.store[65536 - 4096] ^= 1
    assert (start().has_normal, start().damage) == (True, "")
    host.store[2 * 65536 - 4096] ^= 1
    assert not start().has_normal and "a damaged normal" in start().damage


def test_a_release_never_takes_the_place_of_a_normal(start, small_image):
    large = edited(small_image + bytes(62_000 - len(small_image)), bytes=62_000)
    (board := start()).learn_normal(PROBES)
    with pytest.raises(StateError, match="or forget its normal"):
        board.keep(large)
    board.forget_normal()
    board.keep(large)
    with pytest.raises(StateError, match="no room for a normal"):
        board.learn_normal(PROBES)


def test_a_normal_fits_the_room_that_it_is_given(host, start, small_image):
    board = start(centres=0)
    plain = board.report().memory_used
    with pytest.raises(StateError, match="no room for a normal"):
        board.learn_normal(PROBES)
    assert start(memory_bytes=plain).report().image
    (board := start()).learn_normal(tones.windows("between slow", 40))
    board.store()
    assert start(centres=4).report().normal_centres == 4
    assert flagged(start(centres=4)) == [False, True, False, True]
    with pytest.raises(StateError, match="no room for a normal"):
        start(memory_bytes=plain).keep(edited(small_image, snapshot=1))


def test_lessons_get_centres_only_where_they_are_used(host):
    noise = np.random.default_rng(0).random((9, 320, 3), np.float32)
    state = State.new(Signal(tuple("xyz"), ("",) * 3, 50.0, 32), Settings(steps=2, prototype_views=100))
    snapshot = state.learned([Segment(each + i, f"level {i}") for i, each in enumerate(noise)])[0].snapshot
    assert not snapshot.metadata.has_centres
    (board := host.boot(centres=0)).install(snapshot, image := build_image(snapshot))
    head, before = Head(snapshot), board.report().memory_used
    for learner in board, head:
        learner.teach(tones.windows("fault", 4), "fault")
    used = board.report().memory_used
    assert used - before < 4 * snapshot.prototypes.shape[1] + 32
    (board := host.boot()).install(snapshot, image)
    for learner in board, head:
        learner.learn_normal(tones.windows("slow", 8))
    assert_agrees(board, head, PROBES)


def test_a_board_of_revision_1_runs_and_is_told_what_it_lacks(host, small_snapshot, small_image, caplog):
    """That firmware has a shorter report, and gives the reply that a CLASSIFY with no body still gets."""
    board = host.boot()
    ask = board.link.ask

    def ask_as_of_old(kind, body=b""):
        reply = ask(kind if kind <= Kind.REVERT else 255, b"" if kind == Kind.CLASSIFY else body)
        return reply[: Report.revision.offset] if kind == Kind.REPORT else reply

    board.link.ask = ask_as_of_old
    board.install(small_snapshot, small_image)
    board.store()
    assert "update it with `cila flash`" in caplog.text
    assert [each.label for each in board.classify(PROBES[:4])[0]] == ["slow", "slow", "fast", "fast"]
    with pytest.raises(StateError, match="update its firmware"):
        board.learn_normal(PROBES)


def test_flash_written_by_revision_2_still_boots(host):
    host.store[:] = list(gzip.decompress((SAMPLES / "board-2.flash.gz").read_bytes()))
    report = host.boot().report()
    assert (report.lessons, report.normal_centres) == (8, 12)
    assert [(each.label, each.anomaly >= 1) for each in feed(host, PROBES[::2])] == [
        (b"slow", True),
        (b"fast", True),
        (b"unknown", False),
        (b"taught", False),
    ]

"""The C core against onnxruntime and the Python head."""

import os
from pathlib import Path

import numpy as np
import pytest

import motions
from boards import assert_agrees
from cila.errors import InputError
from cila.head import LESSONS_KEPT, Head
from cila.signal import Segment, Signal
from cila_export.image import build_image
from cila_export.state import State
from cila_train.settings import Settings


def learned(signal, segments):
    state = State.new(signal, Settings(steps=2))
    state, _ = state.learned(segments)
    return state.snapshot


def test_both_heads_learn_the_same_from_the_same_lessons(board, snapshot, mixed):
    head = Head(snapshot)
    assert_agrees(board, head, mixed)
    # Wrong and clashing labels, so that the contrastive step has something to push against.
    for motion, label in (
        ("spin", "spin"),
        ("walk", "WALK"),
        ("walk", "stroll"),
        ("walk", "shake"),
        ("wave", "héllo"),
    ):
        for learner in board, head:
            learner.teach(motions.windows(motion, 3, seed=len(label)), label)
        assert_agrees(board, head, mixed)
    assert board.classify(motions.windows("spin", 1, seed=5))[0][0].label == "spin"


@pytest.mark.parametrize(
    ("channels", "window"),
    [("a", 2), ("ab", 5), ("xyz", 50), ("zpyqx", 256), ("abcdefghijkl", 33)],
)
def test_any_shape_of_window(host, channels, window):
    random = np.random.default_rng(0)
    time = np.arange(60 * window)[:, None] + np.arange(len(channels))
    segments = [
        Segment(
            random.normal(300 * np.sin(time * pace) + 1000 * pace, 40).astype(np.float32), f"class {pace}"
        )
        for pace in (0.3, 1.1)
    ]
    snapshot = learned(Signal(tuple(channels), ("",) * len(channels), 10.0, window), segments)
    (board := host.boot()).install(snapshot, build_image(snapshot))
    assert_agrees(
        board, Head(snapshot), np.concatenate([each.windows(window, window)[:5] for each in segments])
    )


def test_a_model_of_another_kind_of_signal_gets_no_image():
    rows = np.random.default_rng(0).random((40, 2), np.float32)
    table = learned(Signal(("p", "q"), ("", ""), 1.0, 1), [Segment(rows, "low"), Segment(rows + 1, "high")])
    with pytest.raises(InputError, match="no front end"):
        build_image(table)


def test_a_dead_or_wild_sensor_is_unknown_and_teaches_nothing(board, snapshot):
    noise = np.random.default_rng(0).normal(0, 1e4, (1, 6, 128)).astype(np.float32)
    windows = np.concatenate([noise * factor for factor in (0, 1, 1e30, np.nan)])
    assert {each.label for each in board.classify(windows)[0]} == {"unknown"}
    for windows in noise * 1e30, noise * np.nan:
        with pytest.raises(InputError, match="not finite"):
            board.teach(windows, "walk")
    assert board.report().lessons == 0


def test_lessons_outlast_a_reset_and_a_new_encoder(host, board, snapshot, later_snapshot, later_image, mixed):
    head = Head(snapshot)
    for learner in board, head:
        learner.teach(motions.windows("spin", 3), "spin")
        learner.teach(motions.windows("wave", 3), "Wave")  # The fleet is about to ship "wave".
    assert host.boot().report().lessons == 6
    (board := host.boot()).install(later_snapshot, later_image)
    assert_agrees(board, head.on(later_snapshot), mixed)


def test_forgetting_a_lesson_leaves_the_others(board, snapshot, mixed):
    head = Head(snapshot)
    for learner in board, head:
        learner.teach(motions.windows("spin", 2), "spin", 2**40 + 1)
        learner.teach(motions.windows("wave", 2), "wave", 1)
    board.forget(2**40 + 1)
    assert board.report().lessons == 2
    assert_agrees(board, head.without(2**40 + 1), mixed)


def test_a_class_keeps_its_latest_lessons(host, board, snapshot, image, mixed):
    head = Head(snapshot)
    for learner in board, head:
        learner.teach(motions.windows("wave", 4), "new")
        learner.teach(motions.windows("spin", LESSONS_KEPT), "new")
    (board := host.boot()).install(snapshot, image)
    assert_agrees(board, head.on(snapshot), mixed)


@pytest.mark.parametrize(("pages", "given_back"), [(48, 15), (40, 8)])
def test_an_undo_gives_back_what_the_flash_had_room_for(host, snapshot, image, mixed, pages, given_back):
    (board := host.boot(lesson_pages=pages)).install(snapshot, image)
    head, wave = Head(snapshot), motions.windows("wave", 15)
    for learner in board, head:
        learner.teach(wave, "wave", 1)
        for part in np.split(motions.windows("spin", 46), 2):
            learner.teach(part, "wave", 2)
    board.store()
    assert_agrees(board, head, mixed)
    (board := host.boot(lesson_pages=pages)).install(snapshot, image)
    assert_agrees(board, head, mixed)
    board.forget(2)
    (first := Head(snapshot)).teach(wave[-given_back:], "wave", 1)
    assert board.report().lessons == given_back
    assert_agrees(board, first, mixed)


def test_the_firmwares_own_lessons_supersede_older_ones_at_once(host, board, snapshot, mixed):
    head = Head(snapshot)
    for window in np.concatenate([motions.windows("wave", 8), motions.windows("spin", LESSONS_KEPT)]):
        host.feed(window.T)
        assert host.library.teach(b"new") == 0
        head.teach(window[None], "new")
    assert_agrees(board, head, mixed)


@pytest.mark.parametrize("byte", [0, 0xFF])
@pytest.mark.parametrize("offset", [0, 1024])
def test_a_damaged_lesson_is_named_and_left_out(host, board, snapshot, image, mixed, offset, byte):
    spin = motions.windows("spin", 3)
    board.teach(spin, "spin")
    (board := host.boot()).install(snapshot, image)
    assert not board.damage
    start = host.store.tobytes().index(spin[0].T.tobytes()) // 4096 * 4096 + offset
    host.store[start : start + 512] = byte
    (board := host.boot()).install(snapshot, image)
    assert "damaged lessons (1)" in board.damage
    (head := Head(snapshot)).teach(spin[1:], "spin")
    assert_agrees(board, head, mixed)


def test_full_flash_takes_from_the_largest_class(host, snapshot, image, mixed):
    (board := host.boot(lesson_pages=5)).install(snapshot, image)
    wave, spin, walk = (motions.windows(label, 6) for label in ("wave", "spin", "walk"))
    for windows, label in (wave[:1], "wave"), (spin, "spin"), (walk[:2], "walk"):
        board.teach(windows, label)
    head = Head(snapshot)
    for windows, label in (wave[:1], "wave"), (spin[-2:], "spin"), (walk[:2], "walk"):
        head.teach(windows, label)
    (board := host.boot(lesson_pages=5)).install(snapshot, image)
    assert_agrees(board, head, mixed)
    board.teach(walk[:1], "a fourth")
    with pytest.raises(InputError, match="no room"):
        board.teach(walk[:1], "a fifth")


def test_firmware_windows_and_teaches_its_own_samples(host, board):
    host.boot(hop=50)
    assert host.library.teach(b"spin") != 0  # There is no window yet.
    host.feed(motions.segment("walk").samples[: 128 + 3 * 50 + 49])
    assert (host.predictions.value, host.last_label) == (4, "walk")
    host.feed(motions.segment("spin").samples[:150])
    assert [host.library.teach(label) == 0 for label in (b"Unknown", b"", b"x" * 64, b"spin")] == [0, 0, 0, 1]
    assert np.ascontiguousarray(motions.segment("spin").samples[22:150]).tobytes() in host.store.tobytes()
    host.boot()
    host.feed(motions.segment("spin").samples[22:150])
    assert host.last_label == "spin"


@pytest.mark.skipif("CILA_DATA" not in os.environ, reason="needs real recordings")
def test_real_recordings_get_the_same_labels(host):
    data = np.load(Path(os.environ["CILA_DATA"]) / "sensors" / "shoulder.npz")
    parts = np.split((data["samples"] * data["scale"]).astype(np.float32), np.cumsum(data["length"])[:-1])
    segments = [Segment(part, str(label)) for part, label in zip(parts, data["label"], strict=True)]
    snapshot = learned(Signal(tuple(map(str, data["channels"])), ("",) * 6, 50.0, 128), segments[::5])
    (board := host.boot()).install(snapshot, build_image(snapshot))
    head, windows = Head(snapshot), np.concatenate([each.windows(128, 128) for each in segments[1::3]])
    for lessons in [], segments[2::7]:
        for each in lessons:
            for learner in board, head:
                learner.teach(each.windows(128, 128)[:2], each.label)
        pairs = zip(board.classify(windows)[0], head.classify(windows), strict=True)
        assert np.mean([ours.label == theirs.label for ours, theirs in pairs]) >= 0.99

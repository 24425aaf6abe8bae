"""Gestures, words and steady states on a board, against the same streams in Python."""

import csv
import ctypes
import gzip
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gestures
import motions
import spotters
from boards import CEvent, assert_agrees
from cila.errors import StateError
from cila.events import decoder_for
from cila.head import Head, Prediction
from cila.kinds import event_hop
from cila.microcontroller import MAX_RIVALS, Kind, Report, Status
from cila.signal import Segment
from cila_cli.main import main
from cila_device.board.ports import STACK_BYTES
from cila_export.image import build_image

SAMPLES = Path(__file__).parents[2] / "samples"
LABELS = [b"unknown", b"Background", *(b"class %d" % number for number in range(MAX_RIVALS - 1))]
NEW = {"gesture_snapshot": "zigzag", "keyword_snapshot": "low"}


def started(host, snapshot, **config):
    (board := host.boot(slot_pages=24, **config)).install(snapshot, build_image(snapshot))
    return board


def sliding(samples, signal):
    return Segment(samples, None).windows(signal.window, event_hop(signal))


@pytest.mark.parametrize(
    ("model", "hop"),
    [("gesture_snapshot", 0), ("keyword_snapshot", 0), *(("snapshot", n) for n in (32, 128, 200))],
)
def test_the_decoders_give_pythons_events_for_the_same_answers(request, host, model, hop):
    started(host, snapshot := request.getfixturevalue(model), hop=hop)
    signal, random, count = snapshot.metadata.signal, np.random.default_rng(0), 0
    decoder = decoder_for(signal, hop := hop or event_hop(signal))
    (decode := host.library.decode).restype = CEvent
    label, end_s = LABELS[0], 0.0
    for number in range(4000):
        label = LABELS[random.integers(len(LABELS))] if random.random() < 0.4 else label
        nearest = LABELS[random.integers(1, 4)] if label == b"unknown" else label
        # Sums of these are exact in 32 bits too, so ties fall the same way.
        confidence, presence = random.integers(1, 9) / 8, float(random.integers(-9, 5))
        if random.random() < 0.02:
            ours, theirs = decoder.finish(), decode(None, None, 0, 0)
        else:
            start_s, end_s = (np.array([0, signal.window]) + number * hop) / signal.rate_hz
            ours = decoder.see(
                start_s, Prediction(label.decode(), nearest.decode(), confidence, 0, 0), presence
            )
            theirs = decode(label, nearest, ctypes.c_float(confidence), ctypes.c_float(presence))
        assert theirs.label == (ours and ours.label.encode())
        if ours:
            count += 1
            times = end_s - theirs.start_ago_s, end_s - theirs.end_ago_s
            assert (*times, theirs.confidence) == pytest.approx((*ours[:2], ours.confidence), abs=1e-3)
    assert count > 50


@pytest.mark.parametrize("model", NEW)
def test_a_board_alone_gives_one_event_soon_after_each_take(request, host, model):
    board = started(host, snapshot := request.getfixturevalue(model))
    signal, labels = snapshot.metadata.signal, 2 * list(snapshot.metadata.labels)
    samples, spans = spotters.stream(labels, signal)
    moments, spotted = zip(*host.spot(samples, block=event_hop(signal) - 1), strict=True)
    assert list(spotted) == labels
    delays_s = np.array(moments) / signal.rate_hz - spans[:, 1]
    assert delays_s.min() > 0 and delays_s.max() < 1.2
    assert_agrees(board, Head(snapshot), sliding(samples, signal)[:25])


@pytest.mark.parametrize("model", NEW)
def test_five_takes_teach_a_new_one_which_outlives_a_reset(request, host, model):
    board, new = started(host, snapshot := request.getfixturevalue(model)), NEW[model]
    signal, known, name = snapshot.metadata.signal, snapshot.metadata.labels[0], b"mine"
    assert host.library.teach_takes(b"idle", 5) == Status.BAD_LABEL
    assert host.library.teach_takes(name, 5) == Status.OK
    hop = event_hop(signal)
    assert [label for _, label in host.spot(spotters.stream([*5 * [new], known], signal)[0], hop)] == [
        *5 * ["mine"],
        known,
    ]
    assert board.report().lessons == 5
    started(host, snapshot)
    later = spotters.stream([new, known, new], signal, seed=2)[0]
    assert [label for _, label in host.spot(later, hop)] == ["mine", known, "mine"]


@pytest.mark.parametrize("model", NEW)
def test_a_host_teaches_takes_and_a_normal_as_python_learns_them(request, host, model):
    board, head = started(host, snapshot := request.getfixturevalue(model)), Head(snapshot)
    windows = sliding(spotters.stream([NEW[model]], signal := snapshot.metadata.signal)[0], signal)
    for learner in board, head:
        learner.teach(windows[8:11], "mine")
        learner.learn_normal(windows[:6:2])
    board.store()
    assert_agrees(started(host, snapshot), head, windows[5:14])


def test_a_host_sends_only_what_is_new_and_hears_each_event(host, gesture_snapshot):
    board, signal = started(host, gesture_snapshot), gesture_snapshot.metadata.signal
    samples = spotters.stream(["left", "lift"], signal)[0]
    board.link.ask(Kind.LISTEN)
    host.written.clear()
    board.predict(windows := sliding(samples, signal))
    assert sum(map(len, host.written)) < 1.5 * samples.nbytes
    assert [event.label for event in board.link.events] == ["left", "lift"]
    board.predict(windows[:1])
    host.boot(slot_pages=24)
    assert_agrees(board, Head(gesture_snapshot), windows[1:3])


def test_an_activity_gets_a_steady_state(host, board):
    states = []
    for seed, label in enumerate(["walk", "walk", "shake", "walk", "walk", "shake", "shake", "shake"]):
        host.feed(motions.windows(label, 1, seed)[0].T)
        states.append((host.last_prediction.state, host.last_prediction.state_changed))
    assert [state for state, _ in states] == 6 * [b"walk"] + 2 * [b"shake"]
    assert [index for index, (_, changed) in enumerate(states) if changed] == [0, 6]


def test_sound_that_goes_on_runs_too(host):
    signal = replace(gestures.KEYWORD, window=2000, kind="sound")
    board = started(host, snapshot := spotters.snapshot(signal, ["high", "low"], steps=2))
    samples = spotters.stream(["high", "rise"], signal)[0]
    windows = np.concatenate([Segment(samples, None).windows(2000, 4000), np.zeros((1, 1, 2000), np.float32)])
    assert_agrees(board, Head(snapshot), windows)


def test_older_firmware_is_told_to_be_flashed_again(host, keyword_snapshot):
    board = host.boot()
    ask = board.link.ask

    def ask_as_of_old(kind, body=b""):
        assert kind == Kind.REPORT
        (report := Report.from_buffer_copy(ask(kind))).revision = 2
        return bytes(report)

    board.link.ask = ask_as_of_old
    with pytest.raises(StateError, match="too old to run this model; flash it again"):
        board.install(keyword_snapshot, build_image(keyword_snapshot))
    with pytest.raises(StateError, match="too old to rename or remove a class; flash it again"):
        board.relabel("a", "b")


def test_words_at_16_khz_are_spotted_within_their_limits(tmp_path, capsys):
    signal = replace(gestures.KEYWORD, rate_hz=16_000, window=16_000)
    spotters.snapshot(signal, ["rise", "fall"], steps=5).save(model := tmp_path / "model.onnx")
    stream = gestures.write(
        tmp_path / "stream", spotters.stream(["rise"], gestures.KEYWORD)[0][12_000:30_000]
    )
    main(["bench", "device", "--board", "qemu-m4", "--model", str(model), str(stream), "--json"])
    figures = json.loads(capsys.readouterr().out)
    assert 2_000_000 < figures["instructions_per_second"] <= 5_000_000
    assert figures["ram_bytes"] <= 24_000
    assert figures["stack_used_bytes"] < STACK_BYTES - 132
    assert figures["events_on_linux"] == figures["events_on_board"] == figures["events_agree"] == 1


def test_flash_written_by_revision_3_still_boots(host):
    host.store[:] = list(gzip.decompress((SAMPLES / "board-3.flash.gz").read_bytes()))
    assert host.boot(slot_pages=24).report().lessons == 5
    samples = spotters.stream(["rise", "low"], gestures.KEYWORD, seed=2)[0]
    assert [label for _, label in host.spot(samples)] == ["rise", "taught"]


def test_a_runner_on_a_board_prints_what_it_would_on_linux(tmp_path, capsys, gesture_snapshot):
    gesture_snapshot.save(model := tmp_path / "model.onnx")
    stream = gestures.write(tmp_path / "stream", spotters.stream(["lift", "left"], gestures.GESTURE)[0])
    labels = []
    for options in [], ["--board", "qemu-m4"]:
        main(["run", str(stream), "--model", str(model), *options])
        labels.append([row["label"] for row in csv.DictReader(capsys.readouterr().out.splitlines())])
    assert labels == 2 * [["lift", "left"]]

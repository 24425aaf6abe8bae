"""Gestures, words and steady states from a live stream."""

import csv
import os
import subprocess
import sys
import tty
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

import motions
from cila.messages import Fetch, Heartbeat, Label, Span
from cila.signal import Block, Segment
from cila_device import verbs
from cila_device.runner import run
from cila_device.runner.loop import _Callbacks, _Feeder
from cila_device.runner.shadow import Shadow
from cila_device.sources import open_source
from gestures import GESTURE, KEYWORD, SOUND_RATE, rest, stream, take, write
from rig import Rig
from takes_live import KNOWN, perform, play, recording, state_of
from waiting import wait_until


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, state_of("gesture").snapshot) as rig:
        yield rig


def saved(kind, folder):
    state_of(kind).snapshot.save(path := folder / "model.onnx")
    return path


def printed(*words, piped=None):
    command = [sys.executable, "-m", "cila_cli", "run", *map(str, words)]
    output = subprocess.run(command, input=piped, stdout=subprocess.PIPE, check=True).stdout
    return list(csv.DictReader(output.decode().splitlines()))


@pytest.mark.parametrize("kind", KNOWN)
def test_a_run_gives_the_events_of_a_file_and_every_window_too(kind, tmp_path):
    path, _ = recording(tmp_path / "stream", 2 * KNOWN[kind])
    events, starts = [], []
    with open_source(path) as source:
        run(source, lambda at, _: starts.append(at), on_event=events.append, model=state_of(kind).snapshot)
    rows = list(verbs.events(saved(kind, tmp_path), path))
    assert [event.label for event in events] == [row.label for row in rows] == list(2 * KNOWN[kind])
    assert [event.start_s for event in events] == pytest.approx([row.start_s for row in rows])
    assert len(starts) > 50 and min(starts) > -1e-6 and np.ptp(np.diff(starts)) < 1e-6


def test_an_event_comes_soon_after_its_take_whatever_the_size_of_the_blocks(rig):
    samples, truth = stream(KNOWN["gesture"], np.random.default_rng(1))
    came_s = []
    for start in range(0, len(samples), 3):
        rig.device.hear(Block(samples[start : start + 3], start_s=start / 50, continues=start > 0), GESTURE)
        came_s += [start / 50 for _ in rig.device.listener.events]
    assert len(came_s) == 3 and (np.abs(came_s - truth[:, 1]) < 1.2).all()


def test_takes_that_only_blank_lines_part_are_an_event_each(rig, tmp_path):
    rng = np.random.default_rng(2)
    path = write(tmp_path / "captures", *(take(label, rng) for label in KNOWN["gesture"]))
    assert tuple(event.label for event in play(rig.device, path)) == KNOWN["gesture"]


def test_a_sketch_that_sends_only_a_take_gets_its_event_without_sending_more(rig, tmp_path):
    board, host = os.openpty()
    tty.setraw(host)
    events = []
    with os.fdopen(board, "wb", 0) as sketch, os.fdopen(host), open_source(os.ttyname(host)) as source:
        sketch.write(write(tmp_path / "take", take("circle", np.random.default_rng(2))).read_bytes())
        feeder = _Feeder(source, rig.device, _Callbacks(on_event=events.append))
        wait_until(lambda: feeder.step() and events)
    assert [event.label for event in events] == ["circle"]


def test_a_word_that_was_queued_just_after_the_first_model_is_labelled_as_a_take(tmp_path):
    samples, _ = stream(["low"], np.random.default_rng(1))
    with Rig(tmp_path, state_of("keyword").snapshot) as rig:
        rig.device.hear(Block(samples[:100]), replace(KEYWORD, kind="sound"))
        rig.device.hear(Block(samples, start_s=5.0), KEYWORD)
        [queued] = rig.run(2).unfamiliar
        rig.restart()
        rig.run(1)
        assert rig.command(Label(1, queued.span, "low")).windows == 1
        rig.run(2)
        assert [window.samples.signal.kind for window in rig.windows.values()] == ["keyword"]


def test_rest_is_nothing_and_an_unknown_take_is_queued_until_it_is_taught(rig, tmp_path):
    play(rig.device, write(tmp_path / "rest", rest(40, np.random.default_rng(0))))
    beat = rig.run()
    assert (beat.windows, beat.guess, beat.events, beat.statistics, beat.unfamiliar) == (0, None, (), (), ())

    assert perform(rig.device, tmp_path, ["left", *5 * ["zigzag"]]) == ["left", *5 * ["unknown"]]
    beat = rig.run(2)
    assert (beat.windows, beat.unknown, len(beat.unfamiliar), rig.alerts) == (6, 5, 5, {})
    assert [event.label for event in beat.events] == ["left", *5 * ["unknown"]]
    first, *_, last = (each.span for each in beat.unfamiliar)
    done = rig.command(Label(1, Span(first.session_id, first.start_s - 0.5, last.stop_s + 0.5), "zigzag"))
    assert (done.windows, done.learned) == (5, True)
    assert perform(rig.device, tmp_path, ["zigzag", "right", "zigzag"], 5) == ["zigzag", "right", "zigzag"]
    assert not rig.run(2).unfamiliar and len(rig.windows) == 5


def test_a_queued_take_can_be_labelled_after_a_restart_and_rest_cannot(rig, tmp_path):
    perform(rig.device, tmp_path, ["zigzag"])
    [queued] = rig.run(2).unfamiliar
    rig.restart()
    play(rig.device, write(tmp_path / "rest", rest(10, np.random.default_rng(0))))
    assert "No take stands out" in rig.command(Label(1, rig.run(2).recent, "zigzag")).error
    assert rig.command(Label(2, queued.span, "zigzag")).windows == 1


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_takes_in_a_long_segment_are_a_window_each(rig, count):
    rng = np.random.default_rng(count)
    parts = [each for _ in range(count) for each in (take("zigzag", rng), rest(12, rng))]
    rig.device.hear(Block(np.vstack([rest(20, rng), *parts])), GESTURE)
    assert rig.command(Label(1, rig.run(1).recent, "zigzag")).windows == count


def test_a_long_label_column_loses_no_take_and_queues_none(rig, tmp_path):
    perform(rig.device, tmp_path, 60 * ["zigzag"], label="zigzag")
    assert not rig.run(2).unfamiliar
    assert len(rig.windows) == sum(count for _, count in rig.taught) == 60


def test_a_private_device_reports_no_event(tmp_path):
    with Rig(tmp_path, state_of("gesture").snapshot, private=True) as rig:
        assert perform(rig.device, tmp_path, ["left"]) == ["left"]
        rig.run()
        assert not any(beat.events or beat.guess for beat in rig.all(Heartbeat))


def test_five_words_fit_in_one_message_as_an_outline(tmp_path):
    samples, _ = stream(5 * ["low"], np.random.default_rng(1))
    with Rig(tmp_path, state_of("keyword").snapshot) as rig:
        rig.device.hear(Block(samples), KEYWORD)
        outline = rig.command(Fetch(1, rig.run(1).recent, outline=True)).outline
    assert len(outline.array) * outline.step == pytest.approx(len(samples), abs=2 * outline.step)
    assert (outline.array.min(), outline.array.max()) == (samples.min(), samples.max())


def test_a_trial_compares_takes_and_ignores_the_rest():
    running, labels = state_of("gesture").snapshot, 2 * KNOWN["gesture"]
    windows = Segment(stream(labels, np.random.default_rng(1))[0]).windows(80, 8)
    for candidate, kept in (running, 6), (state_of("gesture", ("left", "right")).snapshot, 4):
        shadow = Shadow(running, candidate)
        for window in windows:
            shadow.see(window[None], None, 8)
        assert (shadow.trial.windows, shadow.trial.known, shadow.trial.kept) == (6, 6, kept)


def test_one_odd_window_does_not_change_the_state(tmp_path, snapshot):
    with Rig(tmp_path, snapshot) as rig:
        states = []
        for index, motion in enumerate(["walk", "walk", "shake", "walk", "walk", "still", "still"]):
            assert rig.play(motion, 1, seed=index, continues=index > 0) == [motion]
            states.append(rig.device.listener.guess.label)
        assert states == 6 * ["walk"] + ["still"]
        assert [event.label for event in rig.run(2).events] == ["walk", "still"]


def test_the_command_prints_states_on_request(tmp_path, snapshot):
    snapshot.save(model := tmp_path / "model.onnx")
    samples = np.vstack([motions.segment(motion, 4).samples for motion in ("walk", "still")])
    np.savetxt(path := tmp_path / "a.csv", samples, "%.3f", ",")
    assert [row["label"] for row in printed(path, "--model", model, "--rate", 50, "--events")] == [
        "walk",
        "still",
    ]


def test_a_microphone_on_a_pipe_prints_a_row_for_each_word(tmp_path):
    samples, truth = stream(KNOWN["keyword"], np.random.default_rng(1))
    stereo = resample_poly(samples, 44_100, SOUND_RATE).repeat(2, axis=1)
    soundfile.write(path := tmp_path / "a.wav", stereo, 44_100)
    data = path.read_bytes()
    rows = printed("-", "--model", saved("keyword", tmp_path), piped=data[:40] + bytes(4) + data[44:])
    assert list(rows[0]) == ["start_s", "end_s", "label", "confidence"]
    assert tuple(row["label"] for row in rows) == KNOWN["keyword"]
    assert [float(row["start_s"]) for row in rows] == pytest.approx(truth[:, 0], abs=0.35)

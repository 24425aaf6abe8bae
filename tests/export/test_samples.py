"""What users stored with an earlier format must open, and go on learning, in every later release."""

from pathlib import Path

import numpy as np

from cila.head import Head
from cila.inference import stream_events
from cila.signal import Block, Segment
from cila.snapshot import Snapshot
from cila_export.state import State
from gestures import stream, take

SAMPLES = Path(__file__).parents[1] / "samples" / "model"


def tone(label, seed):
    pace = {"slow": 0.3, "fast": 2.0, "own": 1.0, "new": 2.8}[label]
    noise = np.random.default_rng(seed).normal(0, 0.05, 320)
    return Segment(np.float32(np.sin(pace * np.arange(320)) + noise)[:, None], label)


def answers(head, *labels):
    return [{each.nearest for each in head.classify(tone(label, 1).windows(16, 16))} for label in labels]


def test_a_stored_snapshot_and_head_answer_as_they_did():
    head = Head.load(SAMPLES / "1.head", Snapshot.load(SAMPLES / "1.onnx"))
    assert answers(head, "slow", "fast", "own") == [{"slow"}, {"fast"}, {"own"}]


def test_a_stored_gesture_state_spots_its_takes_and_learns_on():
    rng, state = np.random.default_rng(0), State.load(SAMPLES / "state-3")
    later, _ = state.learned([Segment(take("lift", rng), "lift") for _ in range(10)])
    for each in state, later:
        rows = stream_events(Head(each.snapshot), [Block(stream(each.labels, rng)[0])])
        assert tuple(row.label for row in rows) == each.labels


def test_a_stored_state_learns_on():
    state = State.load(SAMPLES / "state-1")
    assert len(state.learner.replay.examples) == 10
    state, _ = state.learned([tone("new", 0)])
    assert answers(Head(state.snapshot), "slow", "fast", "new") == [{"slow"}, {"fast"}, {"new"}]

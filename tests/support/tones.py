"""A made-up machine that hums at one of several paces, small enough for a board's slowest tests."""

import numpy as np

from cila.signal import Segment, Signal
from cila_export.state import State
from cila_train.settings import Settings

SMALL = Signal(("x", "y", "z"), ("",) * 3, 320.0, 32)
_PACES = {"slow": 0.3, "fast": 1.1, "between": 0.7, "fault": 2.3}  # Radians a sample.


def segment(state, count, seed=0, signal=SMALL):
    time = np.arange(count * signal.window)[:, None] + np.arange(len(signal.channels))
    samples = np.random.default_rng(seed).normal(np.sin(time * _PACES[state]) + 1, 0.1)
    return Segment(samples.astype(np.float32), state)


def windows(states, count, seed=1, signal=SMALL):
    """`count` back-to-back windows of each of `states` in turn."""
    parts = (segment(state, count, seed, signal) for state in states.split())
    return np.concatenate([part.windows(signal.window, signal.window) for part in parts])


def snapshot(states="slow fast", signal=SMALL):
    state = State.new(signal, Settings(steps=2, replay_windows=40, prototype_views=100, carry_views=200))
    return state.learned([segment(each, 30, signal=signal) for each in states.split()])[0].snapshot

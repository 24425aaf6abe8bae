"""Briefly trained models of made-up gestures and words."""

import numpy as np

import gestures
from cila.signal import Segment
from cila.takes import takes
from cila_export.state import State
from cila_train.settings import Settings


def widened(samples, signal):
    """With every channel, and every sample, repeated until they suit `signal`."""
    rate_hz = gestures.SOUND_RATE if samples.shape[1] == 1 else gestures.RATE
    samples = np.tile(samples, len(signal.channels) // samples.shape[1])
    return samples.repeat(signal.rate_hz // rate_hz, axis=0)


def snapshot(signal, labels, steps=20):
    rng = np.random.default_rng(0)
    recorded = [Segment(widened(gestures.take(label, rng), signal), label) for label in 12 * labels]
    state = State.new(signal, Settings(steps=steps, prototype_views=200, carry_views=200))
    return state.learned([take for each in recorded for take in takes(each, signal)])[0].snapshot


def stream(labels, signal, seed=1):
    samples, spans = gestures.stream(labels, np.random.default_rng(seed))
    return widened(samples, signal), spans

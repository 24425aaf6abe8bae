"""Quick gesture and keyword models, and files played to a real device."""

from functools import cache

import numpy as np

from cila.signal import Segment
from cila_device.runner.loop import _Callbacks, _Feeder
from cila_device.sources import open_source
from cila_export.state import State
from cila_train.settings import Settings
from gestures import GESTURE, KEYWORD, stream, take, write

QUICK = Settings(steps=15, rounds=(1.0,), prototype_views=200, carry_views=400)
KNOWN = {"gesture": ("left", "right", "circle"), "keyword": ("rise", "fall", "high")}


@cache
def state_of(kind, labels=None):
    rng, labels = np.random.default_rng(0), labels or KNOWN[kind]
    takes = [Segment(take(label, rng), label) for label in labels for _ in range(10)]
    return State.new(GESTURE if kind == "gesture" else KEYWORD, QUICK).learned(takes)[0]


def recording(path, labels, seed=1, label=None):
    """A stream of these takes, and when each starts and stops. A `label` fills a label column."""
    samples, truth = stream(labels, np.random.default_rng(seed))
    path = write(path, samples)
    if label:
        header, *rows = path.read_text().split()
        path.write_text("\n".join([f"{header},label", *(f"{row},{label}" for row in rows)]))
    return path, truth


def play(device, path):
    """The events that the device reports."""
    events = []
    with open_source(path) as source:
        feeder = _Feeder(source, device, _Callbacks(on_event=events.append))
        while feeder.step():
            device.work()
    device.work()
    return events


def perform(device, folder, labels, seed=1, label=None):
    """The labels of the events that these takes give."""
    return [event.label for event in play(device, recording(folder / "takes", labels, seed, label)[0])]

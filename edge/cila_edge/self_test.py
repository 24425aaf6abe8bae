"""One step of training and an export. An install runs this, since torch may load and still not run."""

import sys

import numpy as np

from cila import crashes
from cila.signal import Segment, Signal


def train_one_step() -> None:
    from cila_export.state import State
    from cila_train.settings import Settings

    signal, random = Signal(("x", "y", "z"), ("",) * 3, 50.0, 128), np.random.default_rng(0)
    segments = [
        Segment(strength * random.standard_normal((8 * signal.window, 3), np.float32), label)
        for label, strength in (("faint", 1), ("strong", 10))
    ]
    State.new(signal, Settings(steps=1, prototype_views=32)).learned(segments)


if __name__ == "__main__":
    crashes.explain(sys.stdout)
    train_one_step()

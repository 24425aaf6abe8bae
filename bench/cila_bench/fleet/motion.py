"""Made-up sensor data. This benchmark measures plumbing, so any distinct classes will do."""

import hashlib
import time

import numpy as np

from cila.signal import Block, Floats, Signal

SIGNAL = Signal(("ax", "ay", "az", "gx", "gy", "gz"), ("",) * 6, 50.0, 128)
WINDOW_S = SIGNAL.window / SIGNAL.rate_hz
BEATS_HZ = {"slow": 0.8, "steady": 2.0, "fast": 5.0}
_UNTAUGHT_HZ = 13.0
_LABEL_EVERY = 4
# A window for each entry, about four minutes in all. None is a motion that no model knows.
_ROUTINE = [*(label for label in BEATS_HZ for _ in range(30)), *[None] * 6]


class Sensor:
    """Repeats the routine, a window at a time. Sensors with successive numbers start far apart in it."""

    def __init__(self, number: int, random: np.random.Generator) -> None:
        self._position, self._random = 37 * number, random

    def live(self) -> Block:
        label = self._advance()
        return self._block(label, label if self._position % _LABEL_EVERY == 0 else None)

    def labelled(self) -> Block:
        while (label := self._advance()) is None:
            pass
        return self._block(label, label)

    def _advance(self) -> str | None:
        self._position += 1
        return _ROUTINE[self._position % len(_ROUTINE)]

    def _block(self, motion: str | None, label: str | None) -> Block:
        return Block(window(motion, self._random), label, start_s=time.monotonic(), continues=True)


def window(motion: str | None, random: np.random.Generator) -> Floats:
    """Shaped (time, channels). Its noise makes it unlike any other."""
    beat_hz = BEATS_HZ[motion] if motion else _UNTAUGHT_HZ
    phase = 2 * np.pi * (beat_hz * np.arange(SIGNAL.window) / SIGNAL.rate_hz + random.random())
    noise = random.normal(0, 0.1, (SIGNAL.window, len(SIGNAL.channels)))
    return np.asarray(np.sin(phase[:, None] + np.arange(len(SIGNAL.channels))) + noise, np.float32)


def identity(samples: Floats) -> str:
    """A window's id comes from its contents, so the audit does not rest on the protocol that it checks."""
    return hashlib.sha256(samples.tobytes()).hexdigest()[:16]

"""What a model listens to, and segments of it cut into windows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cila.errors import InputError

Floats = NDArray[np.float32]

DEFAULT_WINDOW = 128
MAX_WINDOW = 16_384
MAX_CHANNELS = 256


def check_window(window: int) -> None:
    if not 0 < window <= MAX_WINDOW:
        raise InputError(f"A window has 1 to {MAX_WINDOW:,} samples, not {window:,}.")


def window_samples(window: int | str, rate_hz: float) -> int:
    """A window's length, given in samples or as a time.

    >>> [window_samples(window, 50) for window in (64, "64", "2s", "500 ms")]
    [64, 64, 100, 25]
    """
    if not (found := re.fullmatch(r"(\d{1,9})|(\d{0,9}\.?\d{1,9}) ?(m?)s", str(window).strip())):
        raise InputError(f"{window!r} is not a window; give samples, as in 128, or a time, as in 2.5s.")
    samples = int(found[1]) if found[1] else round(float(found[2]) * rate_hz / (1000 if found[3] else 1))
    check_window(samples)
    return samples


def find_triads(channels: Sequence[str]) -> list[list[int]]:
    """Positions of the x, y and z of each 3-D sensor: channels whose names differ only in that letter.

    >>> find_triads(["temp", "accZ", "accY", "accX", "gx", "gy", "gz"])
    [[3, 2, 1], [4, 5, 6]]
    """
    stems: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for position, name in enumerate(map(str.lower, channels)):
        for axis in re.finditer("[xyz]", name):
            stems[name[: axis.start()], name[axis.end() :]][axis[0]] = position
    return [[axes[letter] for letter in "xyz"] for axes in stems.values() if len(axes) == 3]


@dataclass(frozen=True)
class Signal:
    """The samples that a model expects. A unit is empty where no recording stated one."""

    channels: tuple[str, ...]
    units: tuple[str, ...]
    rate_hz: float
    window: int
    # The units that the values themselves showed, such as g by gravity. Evidence, and no part of equality.
    shown: tuple[str, ...] = field(default=(), compare=False)
    kind: str = field(default="", compare=False)  # One of `cila.kinds.KINDS`, once a model has fixed it.

    def __post_init__(self) -> None:
        if not 0 < len(self.channels) <= MAX_CHANNELS:
            raise InputError(f"A signal has 1 to {MAX_CHANNELS} channels, not {len(self.channels)}.")
        check_window(self.window)


@dataclass(frozen=True)
class Segment:
    """Samples shaped (time, channels) with no gap and one label, in a `Signal`'s order and rate."""

    samples: Floats
    label: str | None = None
    source: str = ""  # The file or device that they came from.
    start_s: float = 0.0

    def windows(self, window: int, hop: int) -> Floats:
        """A view shaped (count, channels, window), with one window every `hop` samples."""
        if len(self.samples) < window:
            return np.empty((0, self.samples.shape[1], window), np.float32)
        return np.lib.stride_tricks.sliding_window_view(self.samples, window, axis=0)[::hop]


@dataclass(frozen=True)
class Block(Segment):
    """Part of a stream. It `continues` the block before unless a gap or a change of label lies between."""

    continues: bool = False


class Windower:
    """Joins a stream's blocks so that no window is lost or repeated at a seam, and none spans a break."""

    def __init__(self, signal: Signal, hop: int) -> None:
        self._signal, self._hop = signal, hop
        self._rest: Floats | None = None
        self._skip = 0  # Samples still to pass over, when the hop is longer than the window.

    def join(self, block: Block) -> Segment:
        """`block`, after the earlier samples that its first window needs."""
        if not len(block.samples) and block.continues:
            return block
        samples, start_s = block.samples, block.start_s
        if not block.continues:
            self._rest, self._skip = samples[:0], 0
        if self._rest is not None and len(self._rest):
            samples = np.concatenate([self._rest, samples])
            start_s -= len(self._rest) / self._signal.rate_hz
        skipped = min(self._skip, len(samples))
        samples, start_s = samples[skipped:], start_s + skipped / self._signal.rate_hz
        used = max(0, (len(samples) - self._signal.window) // self._hop + 1) * self._hop
        self._rest, self._skip = samples[used:], self._skip - skipped + max(0, used - len(samples))
        return Segment(samples, block.label, block.source, start_s)

    def push(self, block: Block) -> Floats:
        """The windows that `block` completes, shaped (count, channels, window). They have its label."""
        return self.join(block).windows(self._signal.window, self._hop)

"""The last minutes of signal, in memory, so that a label can arrive after the event."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from cila.signal import Block, Segment, Signal

_MAX_BYTES = 16_000_000
_MAX_SOUND_BYTES = 4_000_000  # A minute. Sound always fills its ring, and a runner has little room.


class Recent:
    """A ring of samples, addressed by each block's `start_s`."""

    def __init__(self, signal: Signal, seconds: float, session_id: int = 0) -> None:
        self.signal, self.session_id = signal, session_id
        self._rate_hz = signal.rate_hz
        most_bytes = _MAX_SOUND_BYTES if signal.kind in ("sound", "keyword") else _MAX_BYTES
        length = min(math.ceil(seconds * signal.rate_hz), most_bytes // (4 * len(signal.channels)))
        self._ring = np.empty((length, len(signal.channels)), np.float32)
        self._count = 0
        self._starts: deque[tuple[int, float]] = deque(maxlen=4096)  # Of unbroken segments: sample, seconds.

    @property
    def start_s(self) -> float:
        if not self._starts:
            return math.inf
        first, start_s = self._starts[0]
        return start_s + max(0, self._count - len(self._ring) - first) / self._rate_hz

    def add(self, block: Block) -> None:
        if not block.continues or not self._starts:
            self._starts.append((self._count, block.start_s))
        self._count += len(block.samples)
        kept = block.samples[-len(self._ring) :]
        self._ring[np.arange(self._count - len(kept), self._count) % len(self._ring)] = kept
        while len(self._starts) > 1 and self._starts[1][0] <= self._count - len(self._ring):
            self._starts.popleft()

    def between(self, start_s: float, stop_s: float) -> Iterator[Segment]:
        """Copies of the unbroken segments that are still held, oldest first."""
        ends = [*(first for first, _ in self._starts), self._count][1:]
        for (first, first_s), end in zip(self._starts, ends, strict=True):
            length_s = (end - first) / self._rate_hz
            start, stop = (
                first + round(min(max(seconds - first_s, 0), length_s) * self._rate_hz)
                for seconds in (start_s, stop_s)
            )
            start = max(start, self._count - len(self._ring))
            if start < stop:
                place = start % len(self._ring)
                to_end = self._ring[place : place + stop - start]
                samples = np.concatenate([to_end, self._ring[: stop - start - len(to_end)]])
                yield Segment(samples, start_s=first_s + (start - first) / self._rate_hz)

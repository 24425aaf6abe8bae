"""Stored windows that lie end to end, as the one segment that they came from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from cila.compatibility import converted
from cila.signal import Segment, Signal

FILES = "(files)"  # The device of added recordings; no real one can be so named.


@dataclass(frozen=True, kw_only=True)
class StoredSegment(Segment):
    """It has the `signal` of the device that is its `source`. Its length and its slices count windows."""

    signal: Signal
    ids: tuple[int, ...] = ()  # Of its windows in the store.
    session_id: int = 0
    batch: int | None = None
    model: int | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, windows: slice) -> Self:
        first, stop, _ = windows.indices(len(self))
        size = self.signal.window
        start_s = self.start_s + first * size / self.signal.rate_hz
        return replace(
            self, samples=self.samples[first * size : stop * size], start_s=start_s, ids=self.ids[windows]
        )

    def converted(self, signal: Signal) -> Segment:
        """In the channel order and at the rate of `signal`."""
        return Segment(converted(self.samples, self.signal, signal), self.label, self.source, self.start_s)


def window_ids(segments: Iterable[StoredSegment]) -> list[int]:
    return [window for segment in segments for window in segment.ids]

"""Stored windows that lie end to end, as the one segment that they came from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from cila.signal import Segment, Signal


@dataclass(frozen=True, kw_only=True)
class StoredSegment(Segment):
    """Its `source` is a device. Its length and its slices count windows."""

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


def window_ids(segments: Iterable[StoredSegment]) -> list[int]:
    return [window for segment in segments for window in segment.ids]

"""A stored gesture or word. It is one window, and stays one through the hold-out, the gate and training."""

from dataclasses import dataclass

from cila.signal import Segment, Signal
from cila.takes import Take, one_take
from cila_export.gate.segments import StoredSegment


@dataclass(frozen=True, kw_only=True)
class StoredTake(StoredSegment):
    def converted(self, signal: Signal) -> Segment:
        """One that came with another rate or window goes in the middle of a window of `signal`."""
        segment = super().converted(signal)
        if len(segment.samples) != signal.window:
            return one_take(segment, signal)
        return Take(segment.samples, segment.label, segment.source, segment.start_s)

"""Values that would spoil a model unnoticed: a sensor's glitches, and a known class at another scale."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cila.errors import ImplausibleValues
from cila.signal import Floats, Segment, Signal, find_triads

log = logging.getLogger(__name__)

SPIKE_RATIO = 100  # A knock rings down through smaller values. A glitch stands this far above all others.
SCALE_RATIO = 100  # Wearers and machines differ by less, and most changes of unit by more.
_SPIKE_SHARE, _FEWEST_SPIKES = 0.002, 3  # Of a class's samples. Any more are part of the signal.


def without_spikes(segments: Sequence[Segment], signal: Signal) -> list[Segment]:
    """`segments`, split at each sample that is far larger than all others of its class."""
    by_label = defaultdict(list)
    for segment in segments:
        by_label[segment.label].append(segment.samples)
    limits = {label: _limits(np.concatenate(parts), signal) for label, parts in by_label.items()}
    found, reported = [], set()
    for segment in segments:
        limit = limits[segment.label]
        if np.isinf(limit).all() or not len(spikes := np.argwhere(np.abs(segment.samples) > limit)):
            found.append(segment)
            continue
        if segment.source not in reported:
            reported.add(segment.source)
            (time, channel), name = spikes[0], segment.source or "The signal"
            log.warning(
                "%s: left out a spike of %g in %s at %.6g s, and any like it.",
                *(name, segment.samples[time, channel], signal.channels[channel]),
                segment.start_s + time / signal.rate_hz,
            )
        found += _split(segment, np.unique(spikes[:, 0]).tolist(), signal.rate_hz)
    return found


def _limits(samples: Floats, signal: Signal) -> Floats:
    """For each channel, the largest size that is no spike. The axes of a 3-D sensor share a limit."""
    sizes = np.abs(samples.T)
    for triad in find_triads(signal.channels):
        sizes[triad] = sizes[triad].max(0)
    count = min(max(_FEWEST_SPIKES, int(_SPIKE_SHARE * len(samples))), len(samples) // 10)
    largest = np.sort(np.partition(sizes, -count - 1)[:, -count - 1 :])
    is_gap = (largest[:, :-1] > 0) & (largest[:, 1:] / SPIKE_RATIO > largest[:, :-1])
    limits: Floats = np.min(largest[:, :-1], 1, where=is_gap, initial=np.inf)
    return limits


def _split(segment: Segment, spikes: list[int], rate_hz: float) -> Iterator[Segment]:
    for before, after in zip([-1, *spikes], [*spikes, len(segment.samples)], strict=True):
        start_s = segment.start_s + (before + 1) / rate_hz
        yield replace(segment, samples=segment.samples[before + 1 : after], start_s=start_s)


@dataclass(frozen=True)
class Scale:
    """The range in which a class's windows have their mean size, for each channel."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, windows: Floats) -> Self:
        """For windows shaped (count, channels, time)."""
        low, high = np.quantile(np.abs(windows).mean(2, dtype=float), [0.05, 0.95], axis=0).tolist()
        return cls(tuple(low), tuple(high))

    def widened(self, label: str, windows: Floats) -> Self:
        """With more `windows` of the class. They are refused if most channels are far outside the range."""
        usual = np.median(np.abs(windows).mean(2, dtype=float), axis=0)
        low, high = np.array(self.low), np.array(self.high)
        for word, sizes, others in ("larger", usual, high), ("smaller", low, usual):
            if np.mean((sizes > SCALE_RATIO * others) & (others > 0)) > 0.5:
                raise ImplausibleValues(
                    f"The new values of '{label}' are over {SCALE_RATIO} times {word} than those learned "
                    "before; convert their units, or give them a label of their own.",
                    (label,),
                )
        return self.joined(self.of(windows))

    def joined(self, other: Self) -> Self:
        return type(self)(tuple(map(min, self.low, other.low)), tuple(map(max, self.high, other.high)))

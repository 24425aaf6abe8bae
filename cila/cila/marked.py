"""The gestures or words in a part of a live stream that someone has labelled."""

import math
from dataclasses import replace

import numpy as np

from cila.bursts import Span, bursts, envelope
from cila.kinds import is_background
from cila.signal import Block, Segment, Signal
from cila.takes import Take, one_take, repeats, takes, window_for_takes

NO_TAKES = "No take stands out there; mark one take closely, or several with a second's pause between them."
_PAUSE_S = 1.0
_LONGEST_FIRST_WINDOW_S = 6.0
_MOST_SEARCHED_VALUES = 60_000  # The search for bursts needs ten times their memory.
_LONGEST_HELD_S, _MOST_HELD_VALUES, _FEWEST_HELD_WINDOWS = 120.0, 320_000, 12


def marked_takes(segment: Segment, signal: Signal) -> list[Take]:
    """As `cila.takes.takes`, except that two or three unlike bursts are a take each, and not one together.

    There are none in long rest, or in movement that never pauses.
    """
    if len(segment.samples) <= 2 * signal.window or is_background(segment.label or ""):
        return takes(segment, signal)
    spans, found = _spans_of_takes(segment, signal), []
    edges = [0, *(edge for span in spans for edge in span), len(segment.samples)]
    for (start, stop), earliest, latest in zip(spans, edges[::2], edges[3::2], strict=False):
        # The window gets the rest that really lay around the take, but none of its neighbours.
        margin = max(0, signal.window - (stop - start)) // 2
        part = _part(segment, max(earliest, start - margin), min(latest, stop + margin), signal)
        found.append(one_take(part, signal))
    return found


def with_window_for(segment: Segment, signal: Signal) -> Signal:
    """Until a first model fixes a gesture's window, each lesson gets one that holds its own takes."""
    if signal.kind != "gesture" or is_background(segment.label or ""):
        return signal
    parts = [_part(segment, *span, signal) for span in _spans_of_takes(segment, signal)]
    window = window_for_takes(parts or [segment], signal)
    return replace(signal, window=min(window, math.ceil(_LONGEST_FIRST_WINDOW_S * signal.rate_hz)))


class LabelledSignal:
    """Holds what a stream's label column marks until the label ends, since only then are its takes whole."""

    def __init__(self) -> None:
        self._blocks: list[Segment] = []
        self._samples = 0

    def add(self, block: Block, signal: Signal) -> Segment | None:
        """Of a bout that has grown too long to hold, returns the part before a pause near its middle."""
        self._blocks.append(block)
        self._samples += len(block.samples)
        longest = min(_LONGEST_HELD_S * signal.rate_hz, _MOST_HELD_VALUES / len(signal.channels))
        if self._samples <= max(longest, _FEWEST_HELD_WINDOWS * signal.window) or not (whole := self.take()):
            return None
        samples, size = whole.samples, signal.window // 2
        starts = range(len(samples) // 2, 3 * len(samples) // 4, size)
        cut = min(starts, key=lambda start: samples[start : start + size].std(0).sum()) + size // 2
        self._blocks, self._samples = [_part(whole, cut, len(samples), signal)], len(samples) - cut
        return _part(whole, 0, cut, signal)

    def take(self) -> Segment | None:
        blocks, self._blocks, self._samples = self._blocks, [], 0
        if not blocks:
            return None
        return Segment(np.concatenate([it.samples for it in blocks]), blocks[0].label, "", blocks[0].start_s)


def _spans_of_takes(segment: Segment, signal: Signal) -> list[Span]:
    """Bursts that are plainly repeated, or else those that a whole pause parts."""
    # Leaving samples of sound out changes its pitch, but not its loudness.
    step = math.ceil(segment.samples.size / _MOST_SEARCHED_VALUES) if signal.kind == "keyword" else 1
    thinned = replace(signal, rate_hz=signal.rate_hz / step)
    found = bursts(envelope(segment.samples[::step], thinned), thinned)
    spans = repeats(found)
    for start, stop in [] if spans else found:
        is_same_take = spans and start - spans[-1][1] < _PAUSE_S * thinned.rate_hz
        spans.append((spans.pop()[0] if is_same_take else start, stop))
    return [(step * start, step * stop) for start, stop in spans]


def _part(segment: Segment, start: int, stop: int, signal: Signal) -> Segment:
    start_s = segment.start_s + start / signal.rate_hz
    return replace(segment, samples=segment.samples[start:stop], start_s=start_s)

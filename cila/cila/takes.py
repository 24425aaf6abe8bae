"""From recordings of gestures or words to takes, each in the middle of a window of its own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from cila.bursts import Span, active_part, bursts, envelope
from cila.kinds import SHORTEST_GESTURE_WINDOW, frame_step, is_background, usual_window
from cila.signal import MAX_WINDOW, Block, Floats, Segment, Signal

LONGEST_TAKE_S = 30.0
MAX_WINDOW_VALUES = 24_000  # As float32, the most that a device uploads in one window.
_LONGEST_DROPOUT_S = 0.25
_MAX_JOINED_VALUES = 4_000_000
# A window is the lesser of two multiples: of a long take's length, and of the length of its active part.
_LONG_TAKE, _OVER_LENGTH, _OVER_ACTIVE_PART = 0.9, 1.25, 2.0
_SURELY_REPEATED = 5  # Bursts. Fewer may be the strokes of one take, unless they are alike in length.
_SLOWEST_TAKE = 3.5  # In windows. Such bursts may still be one take, made very slowly, up to this length.
_ALIKE = 0.25  # The most that the lengths of such bursts deviate, as a share of their mean.


@dataclass(frozen=True)
class Take(Segment):
    """Exactly one window. `start_s` is where it starts, or where its recording does if that is later."""

    cut_s: tuple[float, float] | None = None  # Where it lies, if it was one of several in a recording.


def takes(segment: Segment, signal: Signal) -> list[Take]:
    """A window for the one take that `segment` holds, or for each of those that pauses part.

    Background, and a recording that has no pauses and is too long for a take, give windows end to end.
    """
    if isinstance(segment, Take):
        return [segment]
    samples, window, rate_hz = segment.samples, signal.window, signal.rate_hz
    if segment.label and is_background(segment.label):
        return _end_to_end(segment, signal)
    if len(samples) <= 2 * window:
        return [one_take(segment, signal)]
    spans = repeats(bursts(levels := envelope(samples, signal), signal))
    if len(spans) >= _SURELY_REPEATED or (spans and len(samples) > _SLOWEST_TAKE * window):
        found = []
        for start, stop in spans:
            first, last = start + np.array(active_part(levels[start:stop], window))
            cut_s = segment.start_s + start / rate_hz, segment.start_s + stop / rate_hz
            found.append(replace(_around((first + last) // 2, segment, signal), cut_s=cut_s))
        return found
    if len(samples) > LONGEST_TAKE_S * rate_hz:
        return _end_to_end(segment, signal)
    return [one_take(segment, signal)]


def one_take(segment: Segment, signal: Signal) -> Take:
    """The window around the most active part of `segment`, however long that is."""
    return _around(sum(active_part(envelope(segment.samples, signal), signal.window)) // 2, segment, signal)


def take_windows(samples: Floats, signal: Signal, label: str | None = None) -> Floats:
    """From a marked part of a stream, shaped (time, channels), to its takes: (count, channels, window)."""
    return np.stack([take.samples.T for take in takes(Segment(samples, label), signal)])


def repeats(spans: list[Span]) -> list[Span]:
    """These bursts if each is a take, and otherwise none."""
    lengths = np.array([stop - start for start, stop in spans])
    is_repeated = len(spans) >= _SURELY_REPEATED or (
        len(spans) >= 3 and lengths.std() < _ALIKE * lengths.mean()
    )
    return spans if is_repeated else []


def with_rest(blocks: Iterable[Block], signal: Signal) -> Iterator[Block]:
    """One stream, with half a window of rest at each end, so that any moment can be a window's middle."""
    half, last = signal.window // 2, None
    for block in blocks:
        if last is None:
            start_s = block.start_s - half / signal.rate_hz
            block = replace(
                block, samples=_padded(block.samples, half, 0, signal), start_s=start_s, continues=False
            )
        yield (last := block)
    if last:
        end_s = last.start_s + len(last.samples) / signal.rate_hz
        yield replace(
            last, samples=_padded(last.samples, 0, half, signal)[-half:], start_s=end_s, continues=True
        )


def window_for_takes(segments: Sequence[Segment], signal: Signal) -> int:
    """A window that holds nearly every take in `segments`, with some rest around it."""
    if signal.kind == "keyword":
        return usual_window(signal.kind, signal.rate_hz)
    lengths = []
    for segment in [each for each in segments if each.label and not is_background(each.label)] or segments:
        levels = envelope(segment.samples, signal)
        for start, stop in repeats(bursts(levels, signal)) or [(0, len(levels))]:
            first, last = active_part(levels[start:stop], len(levels))
            lengths.append((stop - start, last - first))
    whole, active = np.quantile(lengths, _LONG_TAKE, axis=0, method="higher")
    longest = min(MAX_WINDOW, MAX_WINDOW_VALUES // len(signal.channels))
    window = max(SHORTEST_GESTURE_WINDOW, int(min(_OVER_LENGTH * whole, _OVER_ACTIVE_PART * active, longest)))
    return window - window % frame_step(replace(signal, window=window))


def all_takes(segments: Iterable[Segment], signal: Signal) -> Iterator[Take]:
    """The takes of recordings that may come in blocks, and may have lost a few samples."""
    for are_takes, group in groupby(segments, lambda each: isinstance(each, Take)):
        for segment in group if are_takes else whole_recordings(group, signal):
            yield from takes(segment, signal)


def whole_recordings(segments: Iterable[Segment], signal: Signal) -> Iterator[Segment]:
    """With the blocks of each joined. Only a very long one is left in parts, to bound the memory."""
    parts: list[Block] = []
    values = 0
    for block in bridged(segments, signal):
        if parts and (not block.continues or values > _MAX_JOINED_VALUES):
            yield _joined(parts)
            parts, values = [], 0
        parts.append(block)
        values += block.samples.size
    if parts:
        yield _joined(parts)


def bridged(segments: Iterable[Segment], signal: Signal) -> Iterator[Block]:
    """With a straight line across each short dropout, so that a few lost samples do not halve a take."""
    before: Segment | None = None
    for each in segments:
        samples, start_s, continues = each.samples, each.start_s, isinstance(each, Block) and each.continues
        if not len(samples):
            continue
        if before and not continues and (before.source, before.label) == (each.source, each.label):
            lost = round((start_s - before.start_s) * signal.rate_hz) - len(before.samples)
            # Where a blank line parts two takes, no time is lost between them, or else a lot.
            if continues := 0 < lost <= _LONGEST_DROPOUT_S * signal.rate_hz:
                line = np.linspace(before.samples[-1], samples[0], lost + 2, dtype=np.float32)
                samples, start_s = np.concatenate([line[1:-1], samples]), start_s - lost / signal.rate_hz
        yield Block(samples, each.label, each.source, start_s, continues)
        before = each


def cuts(segments: Iterable[Segment]) -> dict[str, list[tuple[float, float]]]:
    """For each recording that was cut into takes, the second at which each starts and stops."""
    found = defaultdict(list)
    for segment in segments:
        if isinstance(segment, Take) and segment.cut_s:
            found[segment.source].append(segment.cut_s)
    return dict(found)


def _around(middle: int, segment: Segment, signal: Signal) -> Take:
    start = int(middle) - signal.window // 2
    inside = segment.samples[max(start, 0) : start + signal.window]
    before = max(-start, 0)
    samples = _padded(inside, before, signal.window - before - len(inside), signal)
    return Take(samples, segment.label, segment.source, segment.start_s + max(start, 0) / signal.rate_hz)


def _end_to_end(segment: Segment, signal: Signal) -> list[Take]:
    starts = range(0, max(1, len(segment.samples) - signal.window + 1), signal.window)
    return [_around(start + signal.window // 2, segment, signal) for start in starts]


def _joined(parts: list[Block]) -> Segment:
    first = parts[0]
    return Segment(np.concatenate([part.samples for part in parts]), first.label, first.source, first.start_s)


def _padded(samples: Floats, before: int, after: int, signal: Signal) -> Floats:
    """With so many samples of rest around them: silence for sound, and held values for movement."""
    widths = (before, after), (0, 0)
    if signal.kind == "keyword":  # A microphone's offset is no sound, but a step from it to 0 would be.
        return np.pad(samples, widths, constant_values=samples.mean())
    return np.pad(samples, widths, "edge")

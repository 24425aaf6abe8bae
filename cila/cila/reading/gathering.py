"""Loads recordings to learn from: all of them, or a class-balanced sample if they are too large."""

import heapq
import logging
import random
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import groupby

import numpy as np

from cila.errors import InputError
from cila.kinds import TAKE_KINDS, choose_kind
from cila.names import listed
from cila.plausibility import without_spikes
from cila.reading.finding import Paths, Split
from cila.reading.options import Hints, ReadOptions
from cila.reading.reader import Reader, no_window
from cila.reading.take_kinds import take_kind
from cila.signal import DEFAULT_WINDOW, Block, Segment, Signal, window_samples
from cila.takes import all_takes, whole_recordings, window_for_takes

log = logging.getLogger(__name__)

MAX_GATHERED_BYTES = 64_000_000
_PART_WINDOWS, _SHORTEST_PART = 8, 256
_PART_OVERHEAD_BYTES = 500
_SHORTEST_CLASS = 16  # A class whose segments are shorter is more likely a typo in a label column.


def gather(
    paths: Paths,
    signal: Signal | None = None,
    *,
    window: int | str | None = None,
    rate_hz: float | None = None,
    kind: str | None = None,
    options: ReadOptions | None = None,
    split: Split = "train",
    max_bytes: int = MAX_GATHERED_BYTES,
) -> tuple[Signal, list[Segment]]:
    """Segments to learn from, and their signal. Unlabelled ones have the label None.

    With no `signal`, the recordings decide one, with the `rate_hz`, `window` and `kind` that are given.
    For gestures and keywords, each segment is one take, in a window of its own.
    `rate_hz` is also the rate of the files that have no time column.
    Test and validation splits are left out. Where `has_test_split`, the `split` "test" gives just those.
    """
    window = signal.window if signal else 1 if kind == "table" and not window else window
    if window is not None and not str(window).endswith("s"):
        window = window_samples(window, 1)  # A time must wait for the first recording's rate.
    options = options or ReadOptions()
    reader = Reader(Hints(options, signal, rate_hz, kind or ("table" if window == 1 else "")), window)
    reservoir = _Reservoir(max_bytes)
    for block in reader.blocks(paths, split, labelled=True):
        assert reader.signal is not None
        reservoir.add(block, reader.signal)
    assert reader.signal is not None
    found, wanted = reservoir.segments(), reader.signal
    if not (kind or window):
        wanted = replace(wanted, kind=take_kind(found, wanted) or wanted.kind)
    if wanted.kind in TAKE_KINDS:
        found = list(whole_recordings(without_spikes(found, wanted), wanted))
    wanted = replace(wanted, window=window_samples(window or _usual_window(found, wanted), wanted.rate_hz))
    kept = _filling(list(all_takes(found, wanted)) if wanted.kind in TAKE_KINDS else found, wanted.window)
    if signal is None and wanted.window > 1 and not options.channels:
        _check_no_leak(wanted, kept)
    if reservoir.subsampled:
        log.info(
            "These recordings are large, so a class-balanced sample of %d MB is learned.", max_bytes // 10**6
        )
    return wanted, kept


def _usual_window(segments: list[Segment], signal: Signal) -> int:
    match choose_kind(signal)[0]:
        case "sound":  # A short clip is padded to fill its window.
            return signal.window
        case "gesture" | "keyword" if segments:
            return window_for_takes(segments, signal)
    return default_window(segments, signal.window)


def _filling(segments: list[Segment], window: int) -> list[Segment]:
    """The segments that fill a window."""
    kept = [segment for segment in segments if len(segment.samples) >= window]
    if not kept:
        raise no_window(window, max((len(segment.samples) for segment in segments), default=0))
    labels = {segment.label for segment in kept if segment.label}
    if lost := sorted({segment.label for segment in segments if segment.label} - labels):
        log.warning(
            "These classes are left out, since none of their segments fills a window of %d samples: %s.",
            window,
            listed(lost),
        )
    return kept


def _check_no_leak(signal: Signal, segments: list[Segment]) -> None:
    """Refuse a channel such as a subject's number, with which a model tests well and fails in use.

    A slow sensor may not change within a recording either. So a fraction is refused only if each class has
    one value of it.
    """
    constant = np.ones(len(signal.channels), bool)
    for segment in segments:
        constant &= (segment.samples == segment.samples[0]).all(axis=0)
        if not constant.any():
            return
    by_label = defaultdict(list)
    for segment in segments:
        if segment.label:
            by_label[segment.label].append(segment.samples[0])
    if constant.all() or len(by_label) < 2:
        return
    starts = np.array([segment.samples[0] for segment in segments])
    is_whole = (starts == starts.round()).all(axis=0)
    follows_label = np.all([np.ptp(own, axis=0) == 0 for own in by_label.values()], axis=0)
    if len(leaks := np.flatnonzero(constant & (is_whole | follows_label) & (np.ptp(starts, axis=0) > 0))):
        raise InputError(
            f"The channel {signal.channels[leaks[0]]} differs between recordings and never changes within "
            "one, as a label or a subject's number does. If it is the label, give --label-column; "
            "otherwise say which columns to use with --channels."
        )


def default_window(segments: list[Segment], longest: int = DEFAULT_WINDOW) -> int:
    """The longest window, up to `longest` samples, that every class fills, ignoring a few short segments."""
    lengths = defaultdict(list)
    for segment in [s for s in segments if s.label] or segments:
        lengths[segment.label].append(len(segment.samples))
    allowed = []
    for of_class in map(np.sort, lengths.values()):
        share = np.cumsum(of_class) / of_class.sum()
        usual = min(longest, of_class[np.searchsorted(share, 0.5)])
        allowed.append(int(of_class[(share > 0.1) & (2 * of_class > usual)][0]))
    return min([longest, *([length for length in allowed if length >= _SHORTEST_CLASS] or allowed)])


class _Reservoir:
    """Keeps parts of segments within a budget, by dropping a random part of the largest class."""

    def __init__(self, max_bytes: int) -> None:
        self.subsampled = False
        self._room = max_bytes
        self._random = random.Random(0)
        self._parts: dict[str | None, list[tuple[float, int, Segment]]] = defaultdict(list)
        self._bytes: Counter[str | None] = Counter()
        self._place = 0  # Parts with consecutive places follow on from each other.

    def add(self, block: Block, signal: Signal) -> None:
        part_samples = max(_SHORTEST_PART, _PART_WINDOWS * signal.window)
        self._place += not block.continues
        for start in range(0, len(block.samples), part_samples):
            samples = block.samples[start : start + part_samples].copy()
            part = Segment(samples, block.label, block.source, block.start_s + start / signal.rate_hz)
            self._place += 1
            heapq.heappush(self._parts[part.label], (self._random.random(), self._place, part))
            self._account(part, 1)
            while self._room < 0:
                largest = max(self._bytes, key=self._bytes.__getitem__)
                self._account(heapq.heappop(self._parts[largest])[-1], -1)
                self.subsampled = True

    def _account(self, part: Segment, sign: int) -> None:
        size = sign * (part.samples.nbytes + _PART_OVERHEAD_BYTES)
        self._bytes[part.label] += size
        self._room -= size

    def segments(self) -> list[Segment]:
        """The parts that were kept, in order, with neighbours joined again."""
        kept = sorted(entry[1:] for parts in self._parts.values() for entry in parts)
        joined = []
        for _, run in groupby(enumerate(kept), key=lambda item: item[1][0] - item[0]):
            parts = [part for _, (_, part) in run]
            joined.append(replace(parts[0], samples=np.concatenate([part.samples for part in parts])))
        return joined

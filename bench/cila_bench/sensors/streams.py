"""The order in which recordings arrive, and which of them are kept back for scoring."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cila.errors import InputError
from cila.signal import Segment, Signal
from cila_bench.sensors.recordings import Recordings, natural_order

log = logging.getLogger(__name__)

WEARER_INCREMENTS = 5


@dataclass(frozen=True)
class Stream:
    signal: Signal
    seed: int
    labels: tuple[str, ...]  # In order of arrival.
    increments: list[list[Segment]]
    checks: list[list[Segment]]  # For each increment, what shows whether it has been learned.
    unseen: list[Segment]  # Of people, or else whole recordings, that are in no increment.
    of_wearers: bool = False


def class_stream(recordings: Recordings, seed: int) -> Stream:
    """Classes come three at a time, or two where there are ten or fewer. A remainder joins the last."""
    labels, seen, unseen = split(recordings, seed)
    size = 3 if len(labels) > 10 else 2
    groups = np.split(np.array(labels), range(size, len(labels) - size + 1, size))
    increments, checks = ([of_classes(part, group.tolist()) for group in groups] for part in (seen, unseen))
    return Stream(recordings.signal, seed, labels, increments, checks, unseen)


def wearer_stream(recordings: Recordings, seed: int) -> Stream:
    """People come a few at a time, each with all their classes.

    An increment is checked on the last quarter of its own segments, which a window's gap sets apart.
    """
    if recordings.source != "person":
        raise InputError("A stream of wearers needs people in the files' names, as in walk/person1.csv.")
    _, seen, unseen = split(recordings, seed)
    people = np.random.default_rng(seed).permutation(sources(seen))
    window, increments, checks = recordings.signal.window, [], []
    for group in np.array_split(people, min(WEARER_INCREMENTS, len(people))):
        learned, kept = [], []
        for segment in (each for each in seen if each.source in group):
            if (quarter := len(segment.samples) // 4) >= window:
                kept.append(replace(segment, samples=segment.samples[-quarter:]))
                segment = replace(segment, samples=segment.samples[: -quarter - window])
            learned.append(segment)
        if not kept:
            raise InputError(f"A stream of wearers needs a segment of {4 * window} samples from {group[0]}.")
        increments.append(learned)
        checks.append(kept)
    arrived = dict.fromkeys(str(each.label) for increment in increments for each in increment)
    return Stream(recordings.signal, seed, tuple(arrived), increments, checks, unseen, of_wearers=True)


def split(recordings: Recordings, seed: int) -> tuple[tuple[str, ...], list[Segment], list[Segment]]:
    """The classes in a seeded order, the segments to learn from, and those never to learn from."""
    segments, random = recordings.segments, np.random.default_rng(seed)
    labels = random.permutation(sorted({str(each.label) for each in segments})).tolist()
    shuffled = random.permutation(sources(segments)).tolist()
    if recordings.source == "person":
        kept_back = set(shuffled[: min(max(2, len(shuffled) // 4), len(shuffled) // 2)])
    else:
        kept_back = _quarter_of_each_class(segments, shuffled)
    seen = [each for each in segments if each.source not in kept_back]
    unseen = [each for each in segments if each.source in kept_back]

    usable = {each.label for each in seen} & {each.label for each in unseen}
    if len(usable) < 2:
        raise InputError(
            "A benchmark needs two classes, each from more than one person or file; record them again."
        )
    if lost := [label for label in labels if label not in usable]:
        log.warning(
            "Left out at seed %d, for want of a %s to score: %s.", seed, recordings.source, ", ".join(lost)
        )
    labels = [label for label in labels if label in usable]
    return tuple(labels), of_classes(seen, labels), of_classes(unseen, labels)


def of_classes(segments: Sequence[Segment], labels: Sequence[str]) -> list[Segment]:
    """Class after class, in the order of `labels`."""
    return [each for label in labels for each in segments if each.label == label]


def sources(segments: Sequence[Segment]) -> list[str]:
    return sorted({each.source for each in segments}, key=natural_order)


def _quarter_of_each_class(segments: Sequence[Segment], files: Sequence[str]) -> set[str]:
    """Whole files, taken in order, but never a class's last."""
    labels_in, files_of = defaultdict(set), defaultdict(set)
    for each in segments:
        labels_in[each.source].add(each.label)
        files_of[each.label].add(each.source)
    taken: set[str] = set()
    for file in files:
        groups = [files_of[label] for label in labels_in[file]]
        wanted = any(len(group & taken) < max(1, len(group) // 4) for group in groups)
        if wanted and all(len(group - taken) > 1 for group in groups):
            taken.add(file)
    return taken

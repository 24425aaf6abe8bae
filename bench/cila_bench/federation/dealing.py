"""Who holds which recordings, and in which round they get them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cila.errors import InputError
from cila.reading import gather
from cila.signal import Segment
from cila_bench.sensors.recordings import Recordings, read_recordings
from cila_bench.sensors.streams import of_classes, sources, split

Hand = list[list[Segment]]  # What one site gets before each round.


def read(folder: Path, seed: int, kind: str | None = None) -> tuple[Recordings, list[Segment]]:
    """What to learn from, and the unseen people: those in `folder/test`, or else a seeded quarter."""
    test = folder / "test"
    parts = [each for each in sorted(folder.glob("[!.]*/")) if each != test] if test.is_dir() else [folder]
    recordings = read_recordings(parts or [folder], kind=kind)
    if recordings.source != "person":
        raise InputError("Each site needs people of its own; name them in the files, as in walk/person1.csv.")
    if test.is_dir() and parts:
        return recordings, [each for each in gather([test], recordings.signal)[1] if each.label]
    _, seen, unseen = split(recordings, seed)
    return replace(recordings, segments=seen), unseen


def deal(segments: Sequence[Segment], sites: int, rounds: int, seed: int) -> list[Hand]:
    """For each site, what comes in each round: its own people, doing half of the classes, in any order."""
    random = np.random.default_rng(seed)
    labels = random.permutation(sorted({str(each.label) for each in segments})).tolist()
    if not 2 <= sites <= len(people := random.permutation(sources(segments))):
        raise InputError(f"These recordings have the people for 2 to {len(people)} sites, not {sites}.")
    hands = []
    for site, group in enumerate(np.array_split(people, sites)):
        first = site * len(labels) // sites
        classes = [labels[(first + each) % len(labels)] for each in range(math.ceil(len(labels) / 2))]
        if not (own := [each for each in of_classes(segments, classes) if each.source in group]):
            raise InputError(f"The people of site {site + 1} do none of its classes; try fewer sites.")
        hands.append(
            [[own[row] for row in rows] for rows in np.array_split(random.permutation(len(own)), rounds)]
        )
    return hands

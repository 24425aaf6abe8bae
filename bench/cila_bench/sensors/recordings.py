"""Labelled recordings, and who made each."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from cila.errors import InputError
from cila.labels import label_key
from cila.reading import gather
from cila.reading.reader import NO_LABELS
from cila.signal import Segment, Signal

log = logging.getLogger(__name__)

MAX_BYTES = 500_000_000
_PERSON = re.compile(r"(?<![a-z])(?:person|subject|participant|user|wearer|p)[-_ ]?(\d+)", re.IGNORECASE)
_PART = re.compile(r"increment\d+|test")
_WORD = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class Recordings:
    """Every segment has a label. Its `source` is its person or, where names do not tell, its file."""

    signal: Signal
    segments: list[Segment]
    source: Literal["person", "recording"] = "person"


def read_recordings(
    paths: Sequence[Path], *, window: int | None = None, rate_hz: float | None = None, kind: str | None = None
) -> Recordings:
    """Labels are found as in `cila learn`, below any folders that only name a person or an increment."""
    roots = [root for path in paths for root in _roots(path)]
    signal, segments = gather(roots, window=window, rate_hz=rate_hz, kind=kind, max_bytes=MAX_BYTES)
    if not (segments := [each for each in segments if each.label]):
        raise InputError(NO_LABELS)
    segments.sort(key=lambda each: natural_order(each.source))
    top = os.path.commonpath([Path(each.source).absolute().parent for each in segments])
    names = [str(Path(each.source).absolute().relative_to(top).with_suffix("")) for each in segments]
    if people := _numbered(names) or _named(names, [str(each.label) for each in segments]):
        return Recordings(
            signal, [replace(each, source=person) for each, person in zip(segments, people, strict=True)]
        )
    log.warning(
        "The files' names do not tell people apart, so scores are for new recordings, not new people."
    )
    return Recordings(signal, segments, "recording")


def natural_order(name: str) -> list[str | int]:
    """A key that puts `person2` before `person10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _roots(path: Path) -> list[Path]:
    folders = sorted(each for each in path.glob("[!.]*") if each.is_dir())
    if folders and all(_PART.fullmatch(each.name) or _PERSON.fullmatch(each.name) for each in folders):
        return [root for each in folders for root in _roots(each)]
    return [path]


def _numbered(names: list[str]) -> list[str] | None:
    """As in `walk/person3-1` or `Subject_03/walk`."""
    people = [f"person{int(found[1])}" for name in names if (found := _PERSON.search(name))]
    return people if len(people) == len(names) and len(set(people)) > 1 else None


def _named(names: list[str], labels: list[str]) -> list[str] | None:
    """As in `walk/anna-2` or `walk.anna`: the first word beside the label, if each has several labels."""
    people, done = [], defaultdict(set)
    for name, label in zip(names, labels, strict=True):
        own = _WORD.findall(label_key(label))
        people.append(next((word for word in _WORD.findall(label_key(name)) if word not in own), ""))
        done[people[-1]].add(label)
    # Two such words are as likely to be `train` and `val`, or `left` and `right`.
    return people if "" not in done and len(done) > 2 and min(map(len, done.values())) > 1 else None

"""Labelled recordings, and who made each."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from cila.errors import InputError
from cila.reading import gather
from cila.reading.reader import NO_LABELS
from cila.signal import Segment, Signal
from cila_export.gate.people import PERSON, people_of

log = logging.getLogger(__name__)

MAX_BYTES = 500_000_000
_PART = re.compile(r"increment\d+|test")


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
    if people := people_of(segments):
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
    if folders and all(_PART.fullmatch(each.name) or PERSON.fullmatch(each.name) for each in folders):
        return [root for each in folders for root in _roots(each)]
    return [path]

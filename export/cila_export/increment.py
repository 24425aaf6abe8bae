"""One increment from recordings, as `cila learn` and `Model.learn` both take it. Reading needs no torch."""

import hashlib
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cila.labels import spelled
from cila.names import listed
from cila.reading import ReadOptions, gather
from cila.reading.finding import Paths, as_list
from cila.reading.naming import check_not_one_class
from cila.signal import Segment, Signal

if TYPE_CHECKING:
    from cila_export.state import State

log = logging.getLogger(__name__)

_DIGEST_BYTES = 8
_KEPT_DIGESTS = 5000  # For each class, the latest.


@dataclass(frozen=True)
class Increment:
    signal: Signal
    segments: list[Segment]
    options: ReadOptions


def read_increment(
    paths: Paths,
    signal: Signal | None,
    labels: Collection[str],
    options: ReadOptions,
    *,
    kind: str | None,
    window: int | str | None,
    rate_hz: float | None,
) -> Increment:
    """For a model that has `signal` and `labels`, or for a new one."""
    paths = as_list(paths)
    signal, segments = gather(paths, signal, window=window, rate_hz=rate_hz, kind=kind, options=options)
    if not options.label_pattern:
        check_not_one_class(paths, segments, labels)
    return Increment(signal, segments, options)


def not_yet_learned(segments: Sequence[Segment], state: "State") -> tuple[list[Segment], dict[str, bytes]]:
    """The segments that are new to their class, and the digests of all that the state will then know."""
    digests = {
        label: dict.fromkeys(data[i : i + _DIGEST_BYTES] for i in range(0, len(data), _DIGEST_BYTES))
        for label, data in state.notes.digests.items()
    }
    known = {(label, digest) for label, own in digests.items() for digest in own}
    labels = {label: spelled(label, state.labels) for label in {each.label for each in segments} if label}
    new: list[Segment] = []
    repeated: list[Segment] = []
    for segment in segments:
        label = labels.get(segment.label or "", "")
        digest = hashlib.sha256(segment.samples.tobytes()).digest()[:_DIGEST_BYTES]
        (repeated if (label, digest) in known else new).append(segment)
        digests.setdefault(label, {})[digest] = None
    if repeated:
        sources = list(dict.fromkeys(segment.source for segment in repeated))
        log.info("What was learned before is not learned again: %s.", listed(sources))
    return new, {label: b"".join(list(own)[-_KEPT_DIGESTS:]) for label, own in digests.items()}

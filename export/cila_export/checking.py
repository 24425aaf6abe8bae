"""An increment that says how well it went, and is refused if it plainly harms the model.

The check never changes what is learned: the model is the one that an unchecked increment gives.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cila.errors import CilaError, InputError
from cila.reading import ReadOptions, gather, has_test_split
from cila.reading.finding import Paths
from cila.signal import Segment
from cila_export import quality
from cila_export.increment import Increment, not_yet_learned
from cila_export.quality import Quality
from cila_export.state import Report, State

log = logging.getLogger(__name__)


class RefusedIncrement(InputError):
    """An increment plainly harms the model, as its `quality` shows."""

    def __init__(self, quality: Quality) -> None:
        super().__init__(
            f"{' '.join(quality.refusals)} Nothing was changed; correct the labels, or learn it anyway "
            "with --force (in Python, force=True)."
        )
        self.quality = quality


@dataclass(frozen=True)
class Outcome(Report):
    """What one increment did, and how well. `quality` is None if it was not checked, or learned nothing."""

    quality: Quality | None = None


def learn_recordings(
    state: State, increment: Increment, paths: Paths, rate_hz: float | None, *, check: bool, force: bool
) -> tuple[State, Outcome]:
    """Learn the `increment` that was read from `paths`, whose test split is used if there is one."""
    test = _test_split(increment, paths, rate_hz) if check else []
    return learn_segments(state, increment.segments, test, increment.options, check=check, force=force)


def learn_segments(
    state: State,
    segments: Sequence[Segment],
    test: Sequence[Segment] = (),
    options: ReadOptions | None = None,
    *,
    check: bool,
    force: bool,
) -> tuple[State, Outcome]:
    """Learn the `segments` that `state` has not learned before, and remember the reading `options`."""
    new, digests = not_yet_learned(segments, state)
    if not new:
        return state, Outcome(**vars(state.idle_report()))
    notes = replace(state.notes, digests=digests, options=(options or state.notes.options).to_remember())
    after, report = replace(state, notes=notes).learned(new)
    found = _checked(state, after, new, test, force=force) if check else None
    return after, Outcome(**vars(report), quality=found)


def _checked(
    before: State, after: State, segments: Sequence[Segment], test: Sequence[Segment], *, force: bool
) -> Quality:
    found = quality.of_model(before, after, segments, test) if test else None
    if not (found and found.held_out):
        try:
            found = quality.of_trial(before, segments)
        except CilaError as error:  # The increment itself succeeded, so it is not lost for this.
            log.warning("The trial on part of these recordings failed: %s", error)
            found = quality.of_model(before, after, segments, ())
    if found.is_trial and (found.warnings or found.refusals):  # Only the real model can be refused.
        found = replace(found, refusals=quality.of_model(before, after, segments, ()).refusals)
    if found.refusals and not force:
        raise RefusedIncrement(found)
    return found


def _test_split(increment: Increment, paths: Paths, rate_hz: float | None) -> list[Segment]:
    if not has_test_split(paths):
        return []
    try:
        return gather(paths, increment.signal, rate_hz=rate_hz, options=increment.options, split="test")[1]
    except InputError as error:
        log.warning("The test split is not used: %s", error)
        return []

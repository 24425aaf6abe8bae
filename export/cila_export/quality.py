"""How well an increment went, by the gate's judgement of recordings that training did not see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from cila.head import Head
from cila.signal import Segment
from cila.snapshot import Snapshot
from cila_export.gate import holdout
from cila_export.gate.chance import Chance, against_chance
from cila_export.gate.evidence import Source, examine
from cila_export.gate.judgement import Limits, class_score, judge, plain_objections
from cila_export.gate.segments import FILES
from cila_export.gate.verdict import ClassScore
from cila_export.state import State
from cila_export.trial import as_stored, people_in, run_trial, sample

Basis = holdout.Basis | Literal["test split"]


@dataclass(frozen=True)
class Quality:
    """Recalls run from 0 to 1, and count `unknown` as a miss."""

    held_out: tuple[ClassScore, ...]  # On recordings that no training saw.
    bases: Mapping[str, Basis]  # How those were chosen, for each of these classes.
    unmeasured: tuple[str, ...]  # The increment's classes of which nothing could be held out.
    older: tuple[ClassScore, ...]  # On replay windows, which earlier increments learned from.
    is_trial: bool  # Whether the figures are a trial's, which never saw those replay windows either.
    chance: Chance | None  # None unless two classes are held out.
    warnings: tuple[str, ...]
    refusals: tuple[str, ...]  # Why the increment plainly harms the model.
    snapshot: Snapshot = field(repr=False, compare=False)  # The one that was measured.

    @property
    def recall(self) -> dict[str, float]:
        return {score.label: score.after for score in self.held_out if score.after is not None}

    @property
    def mean_recall(self) -> float | None:
        return fmean(self.recall.values()) if self.held_out else None


def of_trial(before: State, segments: Sequence[Segment]) -> Quality:
    """Of a short training from `before`, which leaves out some of `segments` and of the replay buffer."""
    stored = as_stored(segments, before)
    split, bases = holdout.split_recordings(stored, people := people_in(stored))
    trial, withheld = run_trial(before, split.learned)
    evidence: dict[Source, Sequence[Segment]] = {
        "fresh": split.held,
        "replayed": withheld,
        "taught": split.learned,
    }
    return _judged(before, trial, evidence, bases, people, is_trial=True)


def of_model(before: State, after: State, segments: Sequence[Segment], test: Sequence[Segment]) -> Quality:
    """Of the state `after` it has learned all of `segments`, on a `test` split, which may be empty."""
    stored = as_stored(segments, after)
    held = [segment for segment in as_stored(test, after) if segment.label in after.labels]
    evidence: dict[Source, Sequence[Segment]] = {
        "held": held,
        "replayed": before.remembered(),
        "taught": stored,
    }
    bases: dict[str, Basis] = {segment.label: "test split" for segment in held if segment.label}
    return _judged(before, after, evidence, bases, people_in(stored), is_trial=False)


def _judged(
    before: State,
    after: State,
    evidence: Mapping[Source, Sequence[Segment]],
    bases: Mapping[str, Basis],
    people: Mapping[str, str],
    *,
    is_trial: bool,
) -> Quality:
    # A first model is compared with itself, only to get its recalls.
    running, candidate = (before if before.labels else after).snapshot, after.snapshot
    samples = {source: sample(own, after.signal, people) for source, own in evidence.items()}
    answers = [each for source, own in samples.items() for each in examine(source, own, running, candidate)]
    # Files that name no person may all be one wearer's. A warning allows for that; a refusal must not.
    worn = answers if people else [replace(each, device=FILES) for each in answers]
    verdict = judge(worn, before.labels, after.labels, Limits())

    unseen: Source = "fresh" if is_trial else "held"
    held_out = [
        class_score(
            label,
            [each for each in answers if each.label == label and each.source == unseen],
            is_new=label not in before.labels,
        )
        for label in sorted(bases)
    ]
    return Quality(
        held_out=tuple(held_out),
        bases=bases,
        unmeasured=tuple(sorted({str(segment.label) for segment in samples["taught"]} - set(bases))),
        older=tuple(score for score in verdict.classes if score.basis == "replay"),
        is_trial=is_trial,
        chance=_chance(after, samples[unseen], bases),
        warnings=verdict.objections,
        refusals=plain_objections(
            answers, before.labels, after.labels, follows_drift=after.signal.kind == "table"
        ),
        snapshot=candidate,
    )


def _chance(state: State, held: Sequence[Segment], bases: Mapping[str, Basis]) -> Chance | None:
    """Each file counts once, but each window does in a class that has only one file."""
    head, window, found = Head(state.snapshot), state.signal.window, []
    for number, segment in enumerate(held):
        label = str(segment.label)
        is_only_file = bases[label] == "time"
        for index, answer in enumerate(head.classify(segment.windows(window, window))):
            found.append(((number, index if is_only_file else 0), label, answer.nearest))
    return against_chance(found)

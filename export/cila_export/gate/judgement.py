"""Whether a candidate may replace the running snapshot. docs/fleet.md gives the rules in words."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, Literal

from msgspec import Meta

from cila_export.gate import suspicion
from cila_export.gate.evidence import FEWEST_WINDOWS, Answer, of_new_class, of_older_class
from cila_export.gate.slips import plain_second_name
from cila_export.gate.verdict import ClassScore, Verdict

_STANDARD_ERRORS = 1.645  # One-sided, 95%.
_MARGIN = 0.15  # A new class must get this much more of its own windows than of an older class's.
_MOST_TAKEN = 0.5  # Of an older class's windows, by one new class.
_WRECKED = 0.5  # The loss of recall, beyond sampling noise, that is plain harm.
_MOST_OBJECTIONS = 3


@dataclass(frozen=True)
class Limits:
    class_loss: Annotated[
        float, Meta(ge=0, le=1, description="Recall that one class may lose, beyond sampling noise.")
    ] = 0.1
    mean_loss: Annotated[
        float, Meta(ge=0, le=1, description="The same for the mean over the older classes.")
    ] = 0.03


def judge(
    answers: Sequence[Answer],
    older: Collection[str],
    labels: Collection[str],
    limits: Limits,
    remote: Collection[str] = (),
) -> Verdict:
    """Compare a candidate that has `labels` with a snapshot whose `older` classes must be kept.

    The `remote` classes were taught at other sites, so there is no window of them here.
    """
    classes, batches = defaultdict(list), defaultdict(list)
    for answer in answers:
        classes[answer.label].append(answer)
        if answer.source in ("taught", "fresh") and answer.batch is not None:
            batches[answer.batch].append(answer)

    new = {label: of_new_class(classes[label]) for label in labels if label not in older}
    allowances = {
        label: _MOST_TAKEN if label in remote else min(_MOST_TAKEN, _recall(own) - _MARGIN)
        for label, own in new.items()
    }
    scores = [class_score(label, own, is_new=True) for label, own in new.items()]
    objections, losses, hurt = [], [], {}
    for label in older:
        own = of_older_class(classes[label])
        loss = _loss(own, allowances)
        forgotten = label not in labels or loss.exceeds(limits.class_loss)
        scores.append(score := class_score(label, own, forgotten=forgotten))
        losses += [loss] if len(own) >= FEWEST_WINDOWS else []
        if forgotten:
            hurt[label] = Counter(a.after for a in own if a.before == label != a.after)
            objections.append(_objection(score, hurt[label], new))
    if losses and not objections and (mean := _mean(losses)).exceeds(limits.mean_loss):
        objections.append(f"The older classes lose {mean.share:.0%} of their recall on average.")

    wrong = dict(_wrong_labels(batches, {label: classes[label] for label in older}))
    is_whole = set(older) <= set(labels)  # If a rebuild lacks a class, no new batch is to blame.
    falls = [s.before - s.after for s in scores if s.before is not None and s.after is not None]
    return Verdict(
        tuple(sorted(scores, key=lambda score: score.label)),
        fmean(falls) if falls else None,
        tuple(dict.fromkeys([*wrong.values(), *objections]))[:_MOST_OBJECTIONS],
        tuple(wrong) or (_suspects(batches, hurt) if objections and is_whole else ()),
    )


def plain_objections(
    answers: Sequence[Answer], older: Collection[str], labels: Collection[str], *, follows_drift: bool = False
) -> tuple[str, ...]:
    """Only the harm that honest labels cannot explain, for where no operator stands by to overrule.

    A model that `follows_drift` is meant to leave its old windows behind.
    """
    classes = {label: [a for a in answers if a.label == label] for label in labels}
    known, new = {label: classes[label] for label in older}, [each for each in labels if each not in older]
    found = [plain_second_name(classes[label], known) for label in new if classes[label]]
    for label in () if follows_drift else older:
        own = of_older_class(classes[label])
        # An honest look-alike may take any share of a class, so what new classes take does not count.
        if _loss(own, dict.fromkeys(new, 1.0)).exceeds(_WRECKED):
            takers = Counter(a.after for a in own if a.before == label != a.after)
            found.append(_objection(class_score(label, own), takers, new))
    return tuple(filter(None, found))[:_MOST_OBJECTIONS]


@dataclass(frozen=True)
class _Loss:
    share: float
    variance: float

    def exceeds(self, allowed: float) -> bool:
        return self.share - _STANDARD_ERRORS * math.sqrt(self.variance) > allowed


def _loss(own: Sequence[Answer], allowances: Mapping[str, float]) -> _Loss:
    """The paired fall in recall. Half a window in each cell keeps a small sample from seeming certain.

    An honest new neighbour takes borderline windows. Within its allowance, that is no forgetting.
    """
    taken = Counter(a.after for a in own)
    neighbours = {rival for rival, count in taken.items() if count <= allowances.get(rival, 0) * len(own)}
    lost = 0.5 + sum(a.before == a.label != a.after and a.after not in neighbours for a in own)
    gained = 0.5 + sum(a.before != a.label == a.after for a in own)
    count = 2 + len(own)
    return _Loss((lost - gained) / count, (lost + gained - (lost - gained) ** 2 / count) / count**2)


def _mean(losses: Sequence[_Loss]) -> _Loss:
    return _Loss(fmean(loss.share for loss in losses), fmean(loss.variance for loss in losses) / len(losses))


def _recall(own: Sequence[Answer]) -> float:
    return fmean(a.after == a.label for a in own) if own else 0.0


def class_score(
    label: str, own: Sequence[Answer], *, is_new: bool = False, forgotten: bool = False
) -> ClassScore:
    """The recalls of one class, on those of its `own` windows that are not `taught`."""
    own = [a for a in own if a.source != "taught"]
    basis: Literal["hold-out", "replay", "none"] = (
        "none" if not own else "replay" if own[0].source == "replayed" else "hold-out"
    )
    verified = basis == "hold-out" and len(own) >= FEWEST_WINDOWS
    return ClassScore(
        label,
        "forgotten" if forgotten else "unverified" if not verified else "new" if is_new else "kept",
        basis,
        len(own),
        fmean(a.before == label for a in own) if own and not is_new else None,
        fmean(a.after == label for a in own) if own else None,
    )


def _objection(score: ClassScore, takers: Counter[str], new: Collection[str]) -> str:
    if not takers:
        return f"'{score.label}' is missing from it."
    [(taker, _)] = takers.most_common(1)
    return (
        f"Recall of '{score.label}' falls from {score.before:.0%} to {score.after:.0%} "
        f"on {score.windows} {score.basis} windows, mostly to '{taker}'"
        + (", a new class that it cannot be told from." if taker in new else ".")
    )


def _wrong_labels(
    batches: Mapping[int, Sequence[Answer]], older: Mapping[str, Sequence[Answer]]
) -> Iterator[tuple[int, str]]:
    new = defaultdict(list)
    for batch, own in batches.items():
        if (label := own[0].label) not in older:
            new[label].append(batch)
        elif objection := suspicion.wrong_class(own):
            yield batch, objection
    for together in new.values():
        if likeness := suspicion.second_name([a for batch in together for a in batches[batch]], older):
            yield from ((batch, likeness.objection) for batch in together)


def _suspects(batches: Mapping[int, Sequence[Answer]], hurt: Mapping[str, Counter[str]]) -> tuple[int, ...]:
    """The narrowest set of this round's batches that explains the harm; all of them if none does."""
    takers = {taker for counts in hurt.values() for taker in counts}
    involved = [batch for batch, own in batches.items() if own[0].label in takers | hurt.keys()]

    def contradicts(own: Sequence[Answer]) -> bool:
        """The running snapshot takes most of it for a hurt class, or a hurt class's for something else."""
        return fmean(a.before != a.label and (a.before in hurt or a.label in hurt) for a in own) >= 0.5

    return tuple([batch for batch in involved if contradicts(batches[batch])] or involved or batches)

"""Wrong labels. They mostly harm wearers whom the hold-out lacks, so recall cannot show them.

A gap is the squared distance between two means, for each dimension of the embedding. It comes as a pair:
under the running snapshot, and under the candidate.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cila.centres import Centres
from cila.labels import UNKNOWN
from cila_export.gate.evidence import FEWEST_WINDOWS, Answer
from cila_export.gate.segments import FILES

Pair = NDArray[np.float64]
Offsets = NDArray[np.float64]  # Shaped (answers, dimensions).

# A new class has shown that it is no second name once it lies further from its look-alike than one of these.
_SAME_WEARERS, _NEW_WEARERS = 1.0, 3.2  # Times the gap that wearers alone would leave.
_OWN_RADII = 2.0  # Of a device's own centre for the look-alike.
# A smaller gap will do if the candidate's boundary is many deviations from the look-alike's held-out windows.
_WITH_MARGIN, _WIDE_MARGIN = 2.4, 4.5

_CANDIDATE_STRETCH = 4.0  # The candidate was trained to pull the two apart, even if they are one.
_LARGEST_CROWD = 24  # What wearers share, such as a site, never averages out.
_PRIOR_SPREAD = 0.3  # A class's windows have a variance near 1, and wearers usually explain this much of it.


@dataclass(frozen=True)
class Likeness:
    """A new class, beside the older class that the running snapshot most often takes it for."""

    label: str
    older: str
    share: float  # Of its windows, that pass for the older class.
    wearers: int  # How many taught it, up to `_LARGEST_CROWD`.
    expected: Pair  # The gap that so many wearers alone would leave.
    distance: float  # Of those windows from it. Below 1, a second name could lie as far off.
    is_same_wearers: bool  # Whether the two were compared as the same devices labelled them.

    @property
    def objection(self) -> str:
        reason = "" if self.is_same_wearers else ": it differs no more than a new wearer would"
        return f"'{self.label}' seems to be a second name for '{self.older}'{reason}."


def wrong_class(batch: Sequence[Answer]) -> str | None:
    """An objection to a batch that is plainly one known class, and far from the class that it names."""
    if likeness := _mostly([a.before if a.is_far else UNKNOWN for a in batch], 0.8, FEWEST_WINDOWS):
        return f"Windows labelled '{batch[0].label}' are far from that class, and plainly '{likeness}'."
    return None


def second_name(new: Sequence[Answer], older: Mapping[str, Sequence[Answer]]) -> Likeness | None:
    """The likeness of a new class that has not been shown to differ from an `older` one.

    An honest neighbour also passes for that class. It shows itself by lying apart from it on the
    same devices or, where those never labelled that class, further off than new wearers would.
    """
    found = likeness_of(new, older)
    return found if found and found.distance < 1 else None


def likeness_of(new: Sequence[Answer], older: Mapping[str, Sequence[Answer]]) -> Likeness | None:
    first = _mostly([a.before for a in new], 1 / 3, 2)  # However few they are, they get a prototype.
    if first is None or first not in older:
        return None
    known = {label: [a for a in own if a.before == label] for label, own in older.items()}
    alike, teachers = [a for a in new if a.before == first], {a.device for a in new} - {FILES}
    share = len(alike) / len(new)
    # Models have learned from the wearers in the hold-out, so those alone would understate a stranger's gap.
    spread = _wearer_spread([known[first], alike]) + _wearer_spread([*known.values(), alike])
    spread = (spread / 2 + _PRIOR_SPREAD) / 2
    wearers = min(max(1, len(teachers)), _LARGEST_CROWD)
    expected = spread * [1, _CANDIDATE_STRETCH] / wearers
    own = [a for a in known[first] if a.device in teachers]
    if is_same_wearers := len(own) >= FEWEST_WINDOWS:
        ratios = [*gap(alike, own) / (_SAME_WEARERS * expected), _novelty(new, own) / _OWN_RADII]
    else:  # The fewer of its windows pass for that class, the nearer those must lie.
        allowed = _WITH_MARGIN if _margin(alike, known[first]) > _WIDE_MARGIN else _NEW_WEARERS
        ratios = [*gap(alike) / (allowed * expected * [share, 1])]
    return Likeness(new[0].label, first, share, wearers, expected, float(max(ratios)), is_same_wearers)


def _mostly(names: Sequence[str], share: float, fewest: int) -> str | None:
    [(name, count)] = Counter(names).most_common(1)
    return name if count >= max(fewest, share * len(names)) and name != UNKNOWN else None


def gap(ones: Sequence[Answer], others: Sequence[Answer] = ()) -> Pair:
    """From the mean of `ones` to that of `others`, or else to their prototype, less what sampling adds."""
    sides = zip(*(_offsets(group) for group in (ones, others) if group), strict=True)
    return np.array([_gap(*groups) for groups in sides])


def _gap(*groups: Offsets) -> float:
    difference = groups[0].mean(0) - sum(group.mean(0) for group in groups[1:])
    noise = sum(group.var(0, ddof=1) / len(group) for group in groups)
    return float(np.mean(difference**2 - noise))


def _margin(new: Sequence[Answer], known: Sequence[Answer]) -> float:
    """From the `known` windows to halfway to the `new` ones, under the candidate, in their own deviations."""
    if len(known) < FEWEST_WINDOWS:
        return 0.0
    direction = np.mean([a.offset_after for a in new], 0)
    along = np.array([a.offset_after for a in known]) @ direction
    return float((direction @ direction / 2 - along.mean()) / max(along.std(), 1e-9))


def _novelty(new: Sequence[Answer], known: Sequence[Answer]) -> float:
    """How far `new` usually lies from the centre of the same device's `known` windows, in its radii."""
    scores: list[float] = []
    for device in {a.device for a in known}:
        ours, theirs = (
            np.array([a.statistics for a in group if a.device == device and a.statistics is not None])
            for group in (known, new)
        )
        if len(ours) >= FEWEST_WINDOWS and len(theirs):
            scores += Centres.around(ours, np.ones_like(ours[0])).scores(theirs).tolist()
    return float(np.median(scores)) if scores else 0.0


def _wearer_spread(classes: Iterable[Sequence[Answer]]) -> Pair:
    """The usual gap from one wearer's windows of a class to everybody's, over these `classes`."""
    total, degrees = np.full(2, _PRIOR_SPREAD), 1
    for own in classes:
        devices = defaultdict(list)
        for answer in own:
            devices[answer.device].append(answer)
        # Files do not say whose they are, and one window cannot tell a wearer from noise.
        wearers = [_offsets(each) for device, each in devices.items() if device != FILES and len(each) > 1]
        if len(wearers) > 1:
            total += [(len(wearers) - 1) * _variance_between(side) for side in zip(*wearers, strict=True)]
            degrees += len(wearers) - 1
    return np.asarray(total / degrees)


def _variance_between(wearers: Sequence[Offsets]) -> float:
    between = np.var([each.mean(0) for each in wearers], 0, ddof=1)
    noise = np.mean([each.var(0, ddof=1) / len(each) for each in wearers], 0)
    return max(0.0, float(np.mean(between - noise)))


def _offsets(answers: Sequence[Answer]) -> tuple[Offsets, Offsets]:
    """Under each snapshot. The candidate has more dimensions once it has many classes."""
    before, after = zip(*((a.offset_before, a.offset_after) for a in answers), strict=True)
    return np.array(before, float), np.array(after, float)

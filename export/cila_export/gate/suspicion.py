"""Wrong labels. They mostly harm wearers whom the hold-out lacks, so recall cannot show them."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from cila.labels import UNKNOWN
from cila.signal import Floats
from cila_export.gate.evidence import FEWEST_WINDOWS, Answer
from cila_export.gate.segments import FILES

# How far apart one class's means can lie: squared distances per dimension, as (running snapshot, candidate).
_ONE_WEARER = 0.3, 1.2  # Between two bouts of the same wearer.
_ANY_WEARER = 0.9, 3.0  # Between the class's prototype and a bout of a new wearer.


def wrong_class(batch: Sequence[Answer]) -> str | None:
    """An objection to a batch that is plainly one known class, and far from the class that it names."""
    if likeness := _mostly([a.before if a.is_far else UNKNOWN for a in batch], 0.8, FEWEST_WINDOWS):
        return f"Windows labelled '{batch[0].label}' are far from that class, and plainly '{likeness}'."
    return None


def second_name(new: Sequence[Answer], older: Mapping[str, Sequence[Answer]]) -> str | None:
    """An objection to a new class that has not been shown to differ from an `older` one.

    An honest neighbour also passes for that class. It shows itself by lying apart from it on the
    same devices or, where those never labelled that class, further off than a new wearer would.
    """
    first = _mostly([a.before for a in new], 0.5, 2)  # However few they are, they get a prototype.
    if first is None or first not in older:
        return None
    alike, teachers = [a for a in new if a.before == first], {a.device for a in new} - {FILES}
    doubt = f"'{new[0].label}' seems to be a second name for '{first}'"
    own = [a for a in older[first] if a.device in teachers and a.before == first]
    if len(own) >= FEWEST_WINDOWS:
        before, after = _gaps(alike, own)
        bouts = min(len(teachers), 3)  # Over several wearers, what differs between bouts averages out.
        return f"{doubt}." if before * bouts < _ONE_WEARER[0] and after * bouts < _ONE_WEARER[1] else None
    before, after = _gaps(alike)
    crowd = max(1, len(teachers) / 6)  # The mean of many wearers would lie nearer still.
    # The fewer of its windows pass for that class, the nearer those must lie.
    if before * crowd < _ANY_WEARER[0] * (len(alike) / len(new)) ** 2 and after * crowd < _ANY_WEARER[1]:
        return f"{doubt}: it differs no more than a new wearer would."
    return None


def _mostly(names: Sequence[str], share: float, fewest: int) -> str | None:
    [(name, count)] = Counter(names).most_common(1)
    return name if count >= max(fewest, share * len(names)) and name != UNKNOWN else None


def _gaps(ones: Sequence[Answer], others: Sequence[Answer] = ()) -> tuple[float, float]:
    """Under each snapshot, from the mean of `ones` to that of `others`, or else to their prototype."""
    groups = [ones, others] if others else [ones]
    return (
        _gap([np.stack([a.offset_before for a in group]) for group in groups]),
        _gap([np.stack([a.offset_after for a in group]) for group in groups]),
    )


def _gap(groups: Sequence[Floats]) -> float:
    """Squared, for each dimension, and less what sampling alone adds."""
    difference = groups[0].mean(0) - sum(group.mean(0) for group in groups[1:])
    noise = sum(group.var(0, ddof=1) / len(group) for group in groups)
    return float(np.mean(difference**2 - noise))

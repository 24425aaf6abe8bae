"""New classes that are plainly a user's slip, and not only under suspicion."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from cila.labels import label_key
from cila_export.gate.evidence import Answer
from cila_export.gate.suspicion import gap, likeness_of

_MISSPELT = 2.0  # The `Likeness.distance` within which a name like the other's is a slip.
_WEARER_WINDOWS = 10
_IDENTICAL = 0.4  # Of its expected gap. Any name for a class that lies so near is a second one...
_FEWEST_NEW, _FEWEST_KNOWN = 20, 40  # ...given so many windows, since fewer could seem so by luck.
_WORDS = re.compile(r"[^\W_]+")


def plain_second_name(new: Sequence[Answer], older: Mapping[str, Sequence[Answer]]) -> str | None:
    """An objection to a new class that is an older one misspelt, or that hardly differs from it at all."""
    if (found := likeness_of(new, older)) is None:
        return None
    passes = f"{found.share:.0%} of its windows pass for that class"
    # A wearer who gave only a take or two shows less of a difference than the distance counts on.
    is_near = found.distance < _MISSPELT * max(1, _WEARER_WINDOWS * found.wearers / len(new))
    if found.share >= 0.5 and is_near and is_misspelling(found.label, found.older):
        return f"'{found.label}' looks like a misspelling of '{found.older}', and {passes}."
    known = [a for a in older[found.older] if a.before == found.older]
    learned = {a.offset_before.round(2).tobytes() for a in known}
    if len({a.offset_before.round(2).tobytes() for a in new} & learned) > len(new) / 2:
        return f"'{found.label}' has the very windows that were learned as '{found.older}'."
    if found.share >= 0.8 and len(new) >= _FEWEST_NEW and len(known) >= _FEWEST_KNOWN:
        alike = [a for a in new if a.before == found.older]
        if (gap(alike, known) < _IDENTICAL * found.expected).all():
            return f"'{found.label}' is a second name for '{found.older}': {passes}, and they do not differ."
    return None


def is_misspelling(label: str, other: str) -> bool:
    """Whether one slip of the keyboard lies between them.

    Numbers, short words and first letters usually differ on purpose.

    >>> [is_misspelling("circle", each) for each in ("cirlce", "circles", "cicle", "circke", "square")]
    [True, True, True, True, False]
    >>> [is_misspelling(*pair.split()) for pair in ("speed1 speed2", "turn-cw turn-ccw", "right eight")]
    [False, False, False]
    """
    ours, theirs = (_WORDS.findall(label_key(each)) for each in (label, other))
    differing = [pair for pair in zip_longest(ours, theirs, fillvalue="") if pair[0] != pair[1]]
    if len(differing) != 1:
        return False
    [(one, two)] = differing
    if one[:1] != two[:1] or not (one + two).isalpha() or max(len(one), len(two)) < 4:
        return False
    return bool(_with_a_letter_dropped(one) & _with_a_letter_dropped(two))


def _with_a_letter_dropped(word: str) -> set[str]:
    """Two words share one of these if a letter was added, dropped, changed or moved."""
    return {word[:index] + word[index + 1 :] for index in range(len(word) + 1)}

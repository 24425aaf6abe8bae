"""Checks a request to rename, merge or remove a class, for a state, a head and a fleet alike."""

from collections.abc import Sequence

from cila.errors import InputError
from cila.labels import label_key, spelled
from cila.names import listed


def known_label(labels: Sequence[str], name: str) -> str:
    """`name` as `labels` spell it."""
    for label in labels:
        if label_key(label) == label_key(name):
            return label
    raise InputError(f"There is no class {name[:80]!r}; the classes are {listed(labels)}.")


def checked_edit(labels: Sequence[str], old: str, new: str | None, *, merge: bool = False) -> str:
    """What the edit does, in words. A slip must not turn a rename into a merge, or the other way round.

    >>> checked_edit(["circle", "cirlce"], "cirlce", "Circle", merge=True)
    "merged 'cirlce' into 'circle'"
    """
    old = known_label(labels, old)
    others = [label for label in labels if label != old]
    if new is None:
        return f"removed '{old}'"
    if merge:
        if label_key(new) == label_key(old):
            raise InputError(f"'{old}' cannot be merged into itself.")
        return f"merged '{old}' into '{known_label(others, new)}'"
    if (new := spelled(new, others)) in others:
        raise InputError(f"There is a class '{new}' already; to make the two one class, merge them.")
    return f"renamed '{old}' to '{new}'"

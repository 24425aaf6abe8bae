"""What may name a class, and when two names mean the same one."""

import unicodedata
from collections.abc import Iterable

from cila.errors import InputError

UNKNOWN = "unknown"
MAX_LABEL_BYTES = 63


def label_key(label: str) -> str:
    """Labels with equal keys are one class."""
    return unicodedata.normalize("NFC", label.strip().casefold())


def class_of(label: str) -> str | None:
    """The class that a recording's label names. Samples labelled `unknown` belong to none."""
    return None if label_key(label) in ("", UNKNOWN) else label.strip()


def spelled(label: str, known: Iterable[str] = ()) -> str:
    """`label` as `known` spells it or, for a new class, checked and trimmed.

    >>> spelled("walk ", ["Run", "Walk"])
    'Walk'
    """
    key = label_key(label)
    spellings = {label_key(name): name for name in reversed(list(known))}
    if key in spellings:
        return spellings[key]
    if key.lstrip("-").isdigit() and f"{key}.0" in spellings:  # The reader gives 1 for a cell of 1.0.
        return spellings[f"{key}.0"]
    label = label.strip()
    if key == UNKNOWN:
        raise InputError(f"'{label}' is what Cila calls a window of no class; choose another label.")
    if not label.isprintable() or not 0 < len(label.encode()) <= MAX_LABEL_BYTES:
        raise InputError(
            f"{label[:80]!r} cannot be a label: use 1 to {MAX_LABEL_BYTES} bytes of printable text."
        )
    return label

"""What the gate found."""

from typing import Literal

from msgspec import Struct


class ClassScore(Struct, frozen=True):
    """One class's recall, from 0 to 1, under the running snapshot and the candidate."""

    label: str
    finding: Literal["kept", "new", "forgotten", "unverified"]
    basis: Literal["hold-out", "replay", "none"]  # Replayed windows can show harm, but not its absence.
    windows: int
    before: float | None  # None for a new class, and where there is no window.
    after: float | None


class Verdict(Struct, frozen=True):
    classes: tuple[ClassScore, ...]
    forgetting: float | None  # The mean fall in recall over the older classes that have windows.
    objections: tuple[str, ...]  # Sentences for the operator. A candidate with none has passed.
    suspects: tuple[int, ...]  # The batches that most likely caused them.

"""How a model came about: its trigger, its training and what the gate found."""

from typing import Literal

from msgspec import Struct

from cila.energy import Cost

Trigger = Literal["start", "labels", "drift", "schedule", "operator", "withdrawal", "overrule", "federation"]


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


class Training(Struct, frozen=True):
    """What the learner reported of one increment."""

    weight: float  # CILA's, on distillation.
    contrastive_loss: float
    distillation_loss: float
    int8_agreement: float
    costs: tuple[Cost, ...]


class History(Struct, frozen=True):
    at: float
    trigger: Trigger
    labels: tuple[str, ...] = ()
    windows: int = 0
    teachers: tuple[str, ...] = ()  # The devices whose labels it learned.
    rebuilt: bool = False  # It was trained afresh from before a withdrawn batch.
    training: Training | None = None
    verdict: Verdict | None = None
    version: int = 0  # Of the federation's model, if it came from taking that.

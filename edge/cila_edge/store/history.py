"""How a model came about: its trigger, its training and what the gate found."""

from typing import Literal

from msgspec import Struct

from cila.energy import Cost
from cila_export.gate.verdict import Verdict

Trigger = Literal["start", "labels", "drift", "schedule", "operator", "withdrawal", "overrule", "federation"]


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

"""How a model came about: its trigger, its training and what the gate found."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from cila.energy import Cost
from cila.labels import label_key
from cila_export.gate.verdict import Verdict

Trigger = Literal[
    "start", "labels", "drift", "schedule", "operator", "withdrawal", "overrule", "federation", "edit"
]


class Edit(Struct, frozen=True):
    """The class `old` is called `new`, and merges with any class of that name. With None it is removed."""

    old: str
    new: str | None

    def __str__(self) -> str:
        return f"'{self.old}' is now '{self.new}'" if self.new else f"'{self.old}' is removed"


def edited_name(label: str, edits: Iterable[Edit]) -> str | None:
    """What a class is called after `edits`, or None if they remove it."""
    for edit in edits:
        if label_key(label) == label_key(edit.old):
            if edit.new is None:
                return None
            label = edit.new
    return label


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
    edits: tuple[Edit, ...] = ()  # If it came from editing the classes.

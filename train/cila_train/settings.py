"""Everything that can be chosen about learning. The defaults serve every sensor set."""

import math
from dataclasses import dataclass
from typing import Literal

WeightRule = Literal["max", "min", "pure", "fixed"]
ReplayPolicy = Literal["class-balanced", "uniform", "device-balanced", "hard-negative"]


@dataclass(frozen=True)
class Temperatures:
    contrast: float = 0.1
    student: float = 0.1
    teacher: float = 0.1


@dataclass(frozen=True)
class Settings:
    seed: int = 0

    # Memory. With no replay windows nothing raw is kept, and the encoder trains only once.
    replay_windows: int = 2000
    replay_policy: ReplayPolicy = "class-balanced"

    # Schedule
    steps: int = 200
    first_steps: int | None = None  # For the first increment, where it differs.
    epochs: tuple[int, int] | None = None  # In place of steps: for the first increment, and for the rest.
    batch: int = 64  # Windows a step, each in two views.
    crop: int | None = None  # A step sees only so many samples of a longer window.
    replay_share: float | None = 0.5  # Of a batch; None draws from new and replayed windows pooled.
    optimiser: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float = 3e-3
    weight_decay: float = 0.01

    # Objective
    temperatures: Temperatures = Temperatures()
    replay_anchors: bool = True  # False is Co2L's asymmetric loss: replay serves only as negatives.
    contrast_weight: float = 1.0
    instance_weight: float = 0.0  # InfoNCE, beside SupCon.
    relation_weight: float = 1.0  # λ₀ of Algorithm 1.
    weight_rule: WeightRule = "max"
    kappa: float = 1.0
    embedding_weight: float = 0.0
    ewc_weight: float = 0.0
    teacher_batch_statistics: bool = False  # As in Co2L, whose teacher stays in training mode.

    # Prototypes
    prototype_views: int = 800  # For each class: at most so many plain windows, and so many views.
    carry_views: int = 3000
    memory: int = 2000  # The most windows that a class's past counts for, so that it can follow a drift.
    doubt: float = 0.0  # Of the learned features; see `Prototypes.doubted`.

    def steps_for(self, windows: int, *, first: bool) -> int:
        """The steps of an increment that trains on so many windows."""
        if self.epochs:
            return self.epochs[0 if first else 1] * math.ceil(windows / self.batch)
        return self.first_steps if first and self.first_steps is not None else self.steps

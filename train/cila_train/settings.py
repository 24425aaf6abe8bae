"""The sizes of an increment. The defaults serve every set of one kind of signal."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    replay_windows: int = 2000  # With none, nothing raw is kept.
    templates: bool = False  # Whether means of takes are then replayed in their place.
    small: bool = False  # Whether takes get the narrower network.

    # Training
    steps: int = 200
    # The length of each round of training, in `steps`. A round follows only one that helped held-out windows.
    rounds: tuple[float, ...] = (1.0,)
    batch: int = 64  # Windows a step.
    against_prototypes: bool = False  # Whether a view is contrasted with the classes, or with a second view.
    crop: int | None = None  # A step sees only so many samples of a longer window.
    learning_rate: float = 3e-3
    weight_decay: float = 0.01

    # Prototypes
    prototype_views: int = 800  # For each class: at most so many plain windows, and so many views.
    carry_views: int = 3000  # From which the prototypes' move to a retrained encoder is estimated.
    refreshed: bool = False  # Whether the replayed windows' part in them is then measured anew.
    max_count: int = 2000  # The most windows that a class's past counts for, so that it can follow a drift.
    shrinkage: float = 0.0  # Of the learned features; see `Prototypes.shrunk`.
    # It is at least this over a class's windows, since few are learned by heart.
    shrinkage_windows: float = 0.0

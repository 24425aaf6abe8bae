"""Which windows each training step sees."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from cila_train.examples import Examples
from cila_train.settings import Settings

# From the replayed and the new examples to rows of `replayed + new`, shaped (steps, batch).
Sampler = Callable[[Examples, Examples, Settings, Generator], Tensor]


@dataclass(frozen=True)
class Batch:
    """Two views of each window: all the first views, then all the second. With `prototypes`, only one."""

    views: Tensor
    classes: Tensor
    replayed: Tensor
    prototypes: Tensor | None = None  # A projection for each class, which views are contrasted with.
    feature_weight: float = 0.0  # Of the distillation of features, beside that of relations.


def partly_replayed(
    replayed: Examples, new: Examples, settings: Settings, generator: Generator, share: float = 0.5
) -> Tensor:
    """A `share` of each batch is replayed. In the rest, every new class is equally likely."""
    steps, old = settings.steps, round(settings.batch * share) if len(replayed) else 0
    rows = len(replayed) + new.balanced_rows(steps * (settings.batch - old), generator).view(steps, -1)
    if old:
        rows = torch.cat([rows, torch.randint(len(replayed), (steps, old), generator=generator)], 1)
    return rows

"""Which raw windows to remember.

Every window draws a random key when it arrives and keeps it, so the windows with the lowest keys are a
reservoir sample of all that were ever offered. A policy groups the windows, and each group gets an equal
share of the buffer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cila_train.examples import Examples


@dataclass(frozen=True)
class Replay:
    examples: Examples
    keys: Tensor

    def offered(self, new: Examples, generator: torch.Generator) -> Self:
        return type(self)(
            self.examples + new, torch.cat([self.keys, torch.rand(len(new), generator=generator)])
        )

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(self.examples[rows], self.keys[rows])


# Gives each window a rank, and the lowest are kept. It may ask for inputs' distances to the classes.
Policy = Callable[[Replay, Callable[[Tensor], Tensor]], Tensor]


def class_balanced(replay: Replay, _: object) -> Tensor:
    return rank_in_group(replay.examples.classes.cpu(), replay.keys) + replay.keys


def rank_in_group(groups: Tensor, keys: Tensor) -> Tensor:
    """For each row, how many rows of its group have a lower key."""
    order = keys.argsort(stable=True)
    order = order[groups[order].argsort(stable=True)]
    grouped = groups[order]
    return (torch.arange(len(order)) - torch.searchsorted(grouped, grouped))[order.argsort()]

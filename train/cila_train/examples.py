"""What a learner learns from."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

UNLABELLED = -1


@dataclass(frozen=True)
class Examples:
    """Inputs shaped (count, ...), each with a class or `UNLABELLED`, and a number for its source."""

    inputs: Tensor
    classes: Tensor
    sources: Tensor

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(self.inputs[rows], self.classes[rows], self.sources[rows])

    def __add__(self, other: Self) -> Self:
        return type(self)(
            torch.cat([self.inputs, other.inputs]),
            torch.cat([self.classes, other.classes]),
            torch.cat([self.sources, other.sources]),
        )

    @property
    def labelled(self) -> Self:
        is_labelled = self.classes != UNLABELLED
        return self if is_labelled.all() else self[is_labelled]

    @property
    def unlabelled(self) -> Self:
        return self[self.classes == UNLABELLED]

    def balanced_rows(self, count: int, generator: torch.Generator) -> Tensor:
        """`count` rows drawn with replacement, every class equally likely."""
        _, group, sizes = self.classes.cpu().unique(return_inverse=True, return_counts=True)
        return torch.multinomial(1 / sizes[group], count, replacement=True, generator=generator)

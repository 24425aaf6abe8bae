"""A data set as a sequence of tasks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch

from cila_bench.paper.datasets import Dataset
from cila_bench.paper.views import rotated
from cila_train.examples import Examples

ROTATIONS = 20
MONITORED = 1000  # Scoring all 200,000 test images after each task would cost half as much as ER's training.


@dataclass(frozen=True)
class Stream:
    tasks: Sequence[Examples]
    tests: Sequence[Examples]
    classes: int
    task_classes: int  # Tasks bring the classes in order, so many at a time.
    monitored: int | None = (
        None  # After each task only so many images of each test are scored; at the end, all.
    )

    @property
    def domains(self) -> bool:
        """Domain-IL, in which every task has every class."""
        return self.task_classes == self.classes

    def merged(self) -> Self:
        """All tasks as one."""
        return replace(self, tasks=[joined(self.tasks)], tests=[joined(self.tests)], monitored=None)


def by_class(dataset: Dataset, tasks: int) -> Stream:
    """Class-IL and Task-IL. As in the paper, the order of the classes is the same in every run."""
    classes = int(dataset.train.classes.max()) + 1
    each = max(2, classes // tasks)
    train, test = (
        [part[part.classes // each == t] for t in range(math.ceil(classes / each))] for part in dataset
    )
    return Stream(train, test, classes, each)


def by_rotation(dataset: Dataset, seed: int, sizes: tuple[int, int] | None = None) -> Stream:
    """Each task turns the digits by its own angle, up to π. `sizes` limits its training and test images."""
    generator = torch.Generator().manual_seed(seed)
    angles = (math.pi * torch.rand(ROTATIONS, generator=generator)).tolist()

    def turned(part: Examples, most: int | None) -> list[Examples]:
        drawn = (part[torch.randperm(len(part), generator=generator)[:most]] for _ in angles)
        return [
            replace(each, inputs=rotated(each.inputs, angle))
            for each, angle in zip(drawn, angles, strict=True)
        ]

    train, test = map(turned, dataset, sizes or (None, None))
    return Stream(train, test, 10, 10, None if sizes else MONITORED)


def moved(examples: Examples, device: torch.device | str) -> Examples:
    return Examples(*(part.to(device) for part in vars(examples).values()))


def joined(parts: Sequence[Examples]) -> Examples:
    return Examples(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

"""The theory's own losses, measured on a run: no temperature, and tuples in place of batches."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cila_bench.paper.streams import joined
from cila_bench.paper.theory.bounds import (
    Lemma,
    Task,
    contrastive_loss,
    distillation_loss,
    equal_shares,
    lower_bound,
    upper_bound,
)
from cila_train.encoder import Encoder
from cila_train.examples import Examples

NEGATIVES = (1, 16)  # For Theorem 1, and for Theorem 3.
IMAGES, TUPLES = 100, 2000  # From each task.


@dataclass(frozen=True)
class Reading:
    """After one task, with one number of negatives."""

    task: Task
    test_loss: float  # The contrastive loss, summed over the tasks so far.


@dataclass(frozen=True)
class BoundCheck:
    """The theorem asks for the least loss that any model has on a task, which nobody knows.

    So there are two upper bounds, both valid: the theorem's lies between them.
    """

    negatives: int
    lower: float
    measured: float
    upper_at_best: float  # If no model beats this run's.
    upper: float  # If some model is perfect.


def verdict(readings: Sequence[Reading], negatives: int) -> BoundCheck:
    tasks, lemma = [each.task for each in readings], Lemma(negatives)
    return BoundCheck(
        negatives,
        lower_bound(tasks, lemma),
        readings[-1].test_loss,
        upper_bound(tasks, lemma, [task.contrastive for task in tasks]),
        upper_bound(tasks, lemma, [lemma.least_loss] * len(tasks)),
    )


class Audit:
    """Made before an encoder learns the last of `tasks`, and read afterwards."""

    def __init__(self, encoder: Encoder, tasks: Sequence[Examples]) -> None:
        self._encoder, self._count = encoder, len(tasks)
        generator = torch.Generator().manual_seed(0)
        self._images = joined(
            [task[torch.randint(len(task), (IMAGES,), generator=generator)] for task in tasks]
        )
        self._teacher = self._project()

    def read(self, weight: float) -> dict[int, Reading]:
        """By the number of negatives."""
        student = self._project()
        return {negatives: self._reading(student, weight, negatives) for negatives in NEGATIVES}

    def _reading(self, student: Tensor, weight: float, negatives: int) -> Reading:
        earlier = self._count - 1
        own = [contrastive_loss(self._compare(student, t, t + 1, negatives)) for t in range(self._count)]
        if not earlier:
            return Reading(Task(own[0]), own[0])
        distillation = distillation_loss(
            *(self._compare(model, 0, earlier, negatives) for model in (student, self._teacher))
        )
        return Reading(Task(own[-1], distillation, weight, equal_shares(earlier)), sum(own))

    def _project(self) -> Tensor:
        encoder = self._encoder
        inputs = self._images.inputs.to(next(encoder.parameters()).device)
        return encoder.features(inputs, lambda part: encoder.project(encoder(part)))

    def _compare(self, projections: Tensor, first: int, stop: int, negatives: int) -> Tensor:
        """Similarities on tuples from a range of tasks. Every model gets the same tuples."""
        rows, generator = slice(first * IMAGES, stop * IMAGES), torch.Generator().manual_seed(0)
        projections, classes = projections[rows], self._images.classes[rows]
        drawn = torch.randint(len(classes), (TUPLES, 2 + negatives), generator=generator)
        anchors, others = drawn[:, :1], drawn[:, 1:]
        # A positive is any image of the anchor's class in the anchor's task.
        groups = classes * self._count + torch.arange(len(classes)) // IMAGES
        ordered, order = groups.sort(stable=True)
        start, end = (
            torch.searchsorted(ordered, groups[anchors[:, 0]], side=side) for side in ("left", "right")
        )
        others[:, 0] = order[start + (torch.rand(TUPLES, generator=generator) * (end - start)).long()]
        return (projections @ projections.T)[anchors, others]

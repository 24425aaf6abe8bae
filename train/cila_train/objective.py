"""CILA's loss, and the adaptive weight of its distillation term (Wen et al., 2024)."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cila_train.encoder import Encoder
from cila_train.losses import contrast, relation_distillation
from cila_train.sampling import Batch

TEMPERATURE = 0.1


@dataclass(frozen=True)
class Losses:
    """Mean training losses of one increment, or their sum over several."""

    contrastive: float = 0.0
    distillation: float = 0.0

    def __add__(self, other: Self) -> Self:
        return type(self)(self.contrastive + other.contrastive, self.distillation + other.distillation)


def adaptive_weight(past: Losses) -> float:
    """λ for the next increment, from the summed losses of those that had a teacher."""
    return max(1.0, past.distillation / past.contrastive) if past.contrastive else 1.0


class CilaLoss:
    """Contrast within a batch, plus `weight` times distillation from the teacher, if there is one."""

    def __init__(self, student: Encoder, teacher: Encoder | None, weight: float) -> None:
        self.student, self.teacher, self.weight = student, teacher, weight

    def parameters(self) -> list[Tensor]:
        return list(self.student.parameters())

    def __call__(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The whole loss, its contrastive term and its distillation term."""
        projections = self.student.project(self.student.learned(batch.views))
        contrastive = contrast(projections, batch.classes, TEMPERATURE)
        if self.teacher is None:
            return contrastive, contrastive, torch.zeros_like(contrastive)
        with torch.no_grad():
            targets = self.teacher.project(self.teacher.learned(batch.views))
        distillation = relation_distillation(projections, targets, TEMPERATURE, TEMPERATURE)
        return contrastive + self.weight * distillation, contrastive, distillation

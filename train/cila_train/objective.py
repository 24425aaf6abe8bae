"""CILA's loss, and the adaptive weight of its distillation term (Wen et al., 2024)."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cila_train.encoder import Encoder
from cila_train.losses import contrast, feature_distillation, prototype_contrast, relation_distillation
from cila_train.sampling import Batch

TEMPERATURE = 0.1
# Contrast with prototypes is about this share of contrast between views. The adaptive weight is a ratio of
# the two terms, so distillation is scaled alike; unscaled, the weight came to 3 to 7 and held learning back.
RELATIONS_BESIDE_PROTOTYPES = 0.25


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
        features = self.student.learned(batch.views)
        projections = self.student.project(features)
        contrastive = self.contrastive(batch, projections)
        if self.teacher is None:
            return contrastive, contrastive, torch.zeros_like(contrastive)
        with torch.no_grad():
            old_features = self.teacher.learned(batch.views)
            targets = self.teacher.project(old_features)
        relations = relation_distillation(projections, targets, TEMPERATURE, TEMPERATURE)
        distillation = self.distillation(batch, relations, features, old_features)
        return contrastive + self.weight * distillation, contrastive, distillation

    def contrastive(
        self,
        batch: Batch,
        projections: Tensor,
        temperature: float = TEMPERATURE,
        anchors: Tensor | None = None,
    ) -> Tensor:
        if batch.prototypes is None:
            return contrast(projections, batch.classes, temperature, anchors)
        return prototype_contrast(projections, batch.classes, batch.prototypes, temperature)

    def distillation(self, batch: Batch, relations: Tensor, features: Tensor, old_features: Tensor) -> Tensor:
        if batch.prototypes is not None:
            relations = RELATIONS_BESIDE_PROTOTYPES * relations
        if not batch.feature_weight:
            return relations
        return relations + batch.feature_weight * feature_distillation(features, old_features)

"""The contrastive and distillation losses. Projections are unit vectors shaped (views, dim)."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from cila_train.examples import UNLABELLED

SMOOTHING = 0.1  # The share of a view's target that is spread over all prototypes.
_NEVER = -1e4  # A logit that softmax turns into zero; unlike -inf, it can be multiplied by zero.


def _similarities(projections: Tensor, temperature: float) -> Tensor:
    """Logits shaped (views, views), in which no view is like itself."""
    return (projections @ projections.T / temperature).fill_diagonal_(_NEVER)


def supervised_contrast(projections: Tensor, classes: Tensor, temperature: float) -> Tensor:
    """For each view, how unlikely it finds the other views of its class. Shaped (views,).

    This is SupCon (Khosla et al., 2020). Every class must have at least two views.
    """
    positives = (classes[:, None] == classes).fill_diagonal_(False)
    log_odds = _similarities(projections, temperature).log_softmax(1)
    return -(log_odds * positives).sum(1) / positives.sum(1)


def instance_contrast(projections: Tensor, temperature: float) -> Tensor:
    """InfoNCE, where the second half of the views shows the first half's windows again."""
    windows = torch.arange(len(projections) // 2, device=projections.device)
    return supervised_contrast(projections, windows.repeat(2), temperature).mean()


def contrast(
    projections: Tensor, classes: Tensor, temperature: float, anchors: Tensor | None = None
) -> Tensor:
    """SupCon among the labelled views, plus InfoNCE among the others.

    Labelled views that are not marked in `anchors` serve only as negatives.
    """
    labelled, loss = classes != UNLABELLED, projections.new_zeros(())
    if labelled.any():
        each = supervised_contrast(projections[labelled], classes[labelled], temperature)
        loss = loss + (each if anchors is None else each * anchors[labelled]).mean()
    if not labelled.all():
        loss = loss + instance_contrast(projections[~labelled], temperature)
    return loss


def prototype_contrast(
    projections: Tensor, classes: Tensor, prototypes: Tensor, temperature: float
) -> Tensor:
    """How unlikely each labelled view finds its own class's row of `prototypes`, on average.

    A view then needs no twin in its batch, and meets every class at every step (Lin et al., 2023).
    """
    if not (labelled := classes != UNLABELLED).any():
        return projections.sum() * 0
    logits = projections[labelled] @ normalize(prototypes).T / temperature
    return cross_entropy(logits, classes[labelled], label_smoothing=SMOOTHING)


def feature_distillation(student: Tensor, teacher: Tensor) -> Tensor:
    """How far each feature has moved from the teacher's, squared and in units of its variance."""
    return ((student - teacher).square().mean(0) / (teacher.var(0) + 1e-3)).mean()


def relation_distillation(
    student: Tensor, teacher: Tensor, student_temperature: float, teacher_temperature: float
) -> Tensor:
    """Cross-entropy from the teacher's idea of which views are alike to the student's.

    This is IRD in Co2L (Cha et al., 2021).
    """
    target = _similarities(teacher, teacher_temperature).softmax(1)
    return -(target * _similarities(student, student_temperature).log_softmax(1)).sum(1).mean()

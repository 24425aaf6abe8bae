"""Variants of Cila's learner that only benchmarks run, and the parts that they pass in to it."""

import math
from collections import deque
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Literal, Self

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import cosine_similarity

from cila_bench.methods.consolidation import elastic_penalty, importance
from cila_bench.methods.optimisers import PlainSgd, Sgd
from cila_bench.methods.policies import POLICIES
from cila_train.encoder import Encoder
from cila_train.examples import Examples
from cila_train.learner import CILA, Strategy
from cila_train.losses import instance_contrast, relation_distillation
from cila_train.objective import TEMPERATURE, CilaLoss, Losses
from cila_train.optimiser import Optimiser
from cila_train.sampling import Batch, partly_replayed
from cila_train.settings import Settings

WeightRule = Literal["max", "min", "pure", "fixed"]
FISHER_BATCHES = 20


@dataclass(frozen=True)
class Temperatures:
    contrast: float = TEMPERATURE
    student: float = TEMPERATURE
    teacher: float = TEMPERATURE


@dataclass(frozen=True)
class Variant(Settings):
    """With these defaults it is Cila as it ships. The other methods take their schedule from it too."""

    replay_policy: str = "class-balanced"
    by_crowding: bool = False  # In its place: a class that has many near neighbours gets less of the buffer.

    # Schedule
    frozen_encoder: bool = False  # After the first increment.
    first_steps: int | None = None  # For the first increment, where it differs.
    epochs: tuple[float, float] | None = None  # In place of steps: for the first increment, and the rest.
    replay_share: float | None = 0.5  # Of a batch; None draws from new and replayed windows pooled.
    optimiser: Literal["adamw", "sgd", "plain-sgd"] = "adamw"
    rate_decay: float = 0.0  # The learning rate of increment n is divided by n to this power.
    warm_up_steps: int | None = None  # Of "sgd", in place of a tenth of each increment.

    # Classifiers
    replay_batch: int | None = None  # Of each draw from the buffer. None adds one `batch` in all.
    all_outputs: bool = False  # Whether cross-entropy spans the classes yet to come.

    # Loss
    temperatures: Temperatures = Temperatures()
    shared_classes: bool = False  # Whether the loss takes every domain's version of a class for one class.
    normalised: bool = True  # Whether projections are unit vectors. Co2L's on MNIST are not.
    replay_anchors: bool = True  # False is Co2L's asymmetric loss: replay serves only as negatives.
    contrast_weight: float = 1.0
    instance_weight: float = 0.0  # InfoNCE, beside SupCon.
    relation_weight: float = 1.0  # λ₀ of Algorithm 1.
    weight_rule: WeightRule = "max"
    kappa: float = 1.0
    embedding_weight: float = 0.0
    ewc_weight: float = 0.0
    teacher_batch_statistics: bool = False  # As in Co2L, whose teacher stays in training mode.

    def strategy(self) -> Strategy:
        if self == Variant(**{each.name: getattr(self, each.name) for each in fields(Settings)}):
            return CILA
        loss = ElasticLosses(self) if self.ewc_weight else partial(VariantLoss, self)
        return Strategy(loss, self.weight, _sample, self.optimiser_type, POLICIES[self.replay_policy])

    @property
    def optimiser_type(self) -> type[Optimiser]:
        return {"adamw": Optimiser, "sgd": Sgd, "plain-sgd": PlainSgd}[self.optimiser]

    def steps_for(self, windows: int, *, first: bool) -> int:
        """The steps of an increment that trains on so many windows."""
        if self.epochs:
            return max(1, round(self.epochs[0 if first else 1] * math.ceil(windows / self.batch)))
        return self.first_steps if first and self.first_steps is not None else self.steps

    def shortened(self, share: float) -> Self:
        """With only a share of its epochs, and of their warm-up."""
        if share == 1 or not self.epochs:
            return self
        warm_up_steps = self.warm_up_steps and round(share * self.warm_up_steps)
        return replace(
            self, epochs=(share * self.epochs[0], share * self.epochs[1]), warm_up_steps=warm_up_steps
        )

    def weight(self, past: Losses) -> float:
        """λ by the paper's rule, or by one of its ablations."""
        base = self.relation_weight
        ratio = self.kappa * past.distillation / past.contrastive if past.contrastive else base
        rules = {"max": max(base, ratio), "min": min(base, ratio), "pure": ratio, "fixed": base}
        return rules[self.weight_rule]


def _sample(replayed: Examples, new: Examples, variant: Settings, generator: Generator) -> Tensor:
    assert isinstance(variant, Variant)
    steps = variant.steps_for(len(new), first=not len(replayed))
    if variant.replay_share is None or not steps:
        return torch.randint(len(replayed) + len(new), (steps, variant.batch), generator=generator)
    return partly_replayed(replayed, new, replace(variant, steps=steps), generator, variant.replay_share)


def embedding_distillation(predicted: Tensor, teacher: Tensor) -> Tensor:
    """Mean cosine distance from the teacher's features to the student's prediction of them."""
    return 1 - cosine_similarity(predicted, teacher).mean()


class VariantLoss(CilaLoss):
    """CILA's two terms as a variant weighs them, and the terms that it adds."""

    def __init__(self, variant: Variant, student: Encoder, teacher: Encoder | None, weight: float) -> None:
        if teacher is not None and variant.teacher_batch_statistics:
            teacher = deepcopy(teacher).train()
        super().__init__(student, teacher, weight)
        self.variant = variant
        # Embedding distillation goes through a linear map, which leaves the student free to rearrange.
        self.predictor = nn.Parameter(torch.eye(student.width).to(next(student.parameters())))
        self.penalty: Callable[[Batch], Tensor | float] = lambda _: 0.0

    def parameters(self) -> list[Tensor]:
        return [*super().parameters(), self.predictor]

    def __call__(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        variant, temperatures = self.variant, self.variant.temperatures
        features = self.student.learned(batch.views)
        projections = self._project(self.student, features)
        anchors = None if variant.replay_anchors else ~batch.replayed
        contrastive = self.contrastive(batch, projections, temperatures.contrast, anchors)
        total = variant.contrast_weight * contrastive + self.penalty(batch)
        if variant.instance_weight:  # An encoder may have a second projection head for this.
            instances = getattr(self.student, "project_instances", self.student.project)(features)
            total = total + variant.instance_weight * instance_contrast(instances, temperatures.contrast)
        if self.teacher is None:
            return total, contrastive, torch.zeros_like(total)

        with torch.no_grad():
            old_features = self.teacher.learned(batch.views)
            targets = self._project(self.teacher, old_features)
        relations = relation_distillation(projections, targets, temperatures.student, temperatures.teacher)
        distillation = self.distillation(batch, relations, features, old_features)
        total = total + self.weight * distillation
        if variant.embedding_weight:
            last = slice(-self.student.width, None)
            predicted, old_features = features[:, last] @ self.predictor, old_features[:, last]
            total = total + variant.embedding_weight * embedding_distillation(predicted, old_features)
        return total, contrastive, distillation

    def _project(self, encoder: Encoder, features: Tensor) -> Tensor:
        return encoder.project(features) if self.variant.normalised else encoder.projector(features)


class ElasticLosses:
    """Makes each increment's loss, with an EWC penalty from the last batches of the increments before."""

    def __init__(self, variant: Variant) -> None:
        self.variant, self.fisher = variant, torch.zeros(())
        self._batches: deque[Batch] = deque(maxlen=FISHER_BATCHES)

    def __call__(self, student: Encoder, teacher: Encoder | None, weight: float) -> VariantLoss:
        if teacher is not None and self._batches:
            past = VariantLoss(self.variant, teacher, None, 0.0)
            self.fisher = self.fisher + importance(teacher, (past(batch)[1] for batch in self._batches))
        self._batches.clear()

        def penalty(batch: Batch) -> Tensor | float:
            self._batches.append(batch)
            return (
                self.variant.ewc_weight * elastic_penalty(student, teacher, self.fisher) if teacher else 0.0
            )

        loss = VariantLoss(self.variant, student, teacher, weight)
        loss.penalty = penalty
        return loss

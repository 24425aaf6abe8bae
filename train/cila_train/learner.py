"""CILA (Wen et al., 2024, Algorithm 1), with prototypes in place of a linear probe."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from tqdm import tqdm

from cila_train.encoder import Encoder, batches
from cila_train.examples import Examples
from cila_train.objective import CilaLoss, Losses, adaptive_weight
from cila_train.optimiser import Optimiser
from cila_train.prototypes import Prototypes
from cila_train.replay import Policy, Replay, class_balanced
from cila_train.sampling import Batch, Sampler, partly_replayed
from cila_train.settings import Settings
from cila_train.space import Space
from cila_train.views import Views, cropped

SAMPLE_BYTES = 64_000_000


@dataclass(frozen=True)
class Strategy:
    """The parts of the algorithm that can be exchanged. The benchmarks pass in others."""

    loss: Callable[[Encoder, Encoder | None, float], CilaLoss] = CilaLoss
    weight: Callable[[Losses], float] = adaptive_weight
    sampler: Sampler = partly_replayed
    optimiser: type[Optimiser] = Optimiser
    policy: Policy = class_balanced


CILA = Strategy()


class Learner:
    """Learns classes, numbered from 0, one increment at a time."""

    def __init__(self, encoder: Encoder, views: Views, settings: Settings, strategy: Strategy = CILA) -> None:
        self.encoder, self.views, self.settings, self.strategy = encoder.eval(), views, settings, strategy
        self.generator = torch.Generator().manual_seed(settings.seed)
        self.increments = 0
        self.past_losses = Losses()
        self.replay: Replay | None = None
        self.prototypes: Prototypes | None = None
        self.remote: Prototypes | None = None  # The other sites' prototypes, in a federation.

    def learn(self, new: Examples, *, freeze_encoder: bool = False) -> Losses:
        """One increment: new classes, more of old ones, unlabelled windows, or any mix of them."""
        losses = Losses()
        if not self.increments:
            self.encoder.calibrate(new.inputs)
            losses = self.train(new, teacher=None)
        elif self.settings.replay_windows and self.settings.steps and not freeze_encoder:
            teacher = deepcopy(self.encoder)
            losses = self.train(new, teacher)
            self.past_losses += losses
            self._carry_prototypes(teacher, new)
        if len(labelled := new.labelled):
            self._add_prototypes(labelled)
            self._remember(labelled)
        self.increments += 1
        return losses

    def train(self, new: Examples, teacher: Encoder | None) -> Losses:
        """Train the encoder on `new` and the replay buffer. The prototypes stay in its old space."""
        replayed = self.replay.examples if self.replay else new[:0]
        pool, steps = replayed + new, self.strategy.sampler(replayed, new, self.settings, self.generator)
        loss = self.strategy.loss(self.encoder.train(), teacher, self.weight)
        optimiser = self.strategy.optimiser(loss.parameters(), self.settings, len(steps))
        sums = torch.zeros(2)
        for rows in tqdm(steps.repeat(1, 2).to(pool.classes.device), "Learning", leave=False, disable=None):
            views = self.views(cropped(pool.inputs, self.settings.crop, self.generator)[rows], self.generator)
            total, *terms = loss(Batch(views, pool.classes[rows], rows < len(replayed)))
            optimiser.step(total)
            sums += torch.stack(terms).detach().cpu()
        self.encoder.eval()
        return Losses(*(sums / max(len(steps), 1)).tolist())

    @property
    def weight(self) -> float:
        """The distillation weight of the next increment."""
        return self.strategy.weight(self.past_losses)

    def distances(self, inputs: Tensor) -> Tensor:
        """To each class, shaped (count, classes)."""
        return Space(self.regularised()).distances(self.encoder.features(inputs))

    def regularised(self) -> Prototypes:
        """The prototypes to classify by."""
        assert self.prototypes is not None, "no class has been learned"
        prototypes = self.prototypes + self.remote if self.remote else self.prototypes
        return prototypes.shrunk(self.encoder.pooled, self.settings.shrinkage)

    def sample(self, new: Examples, count: int) -> Examples:
        """Windows from `new` and from replay, every class equally likely. Most are changed into views."""
        known = self.replay.examples + new if self.replay else new
        count = _affordable(count, known)
        drawn, plain = known[known.balanced_rows(count, self.generator)], count // 4
        views = [self.views(batch, self.generator) for batch in batches(drawn.inputs[plain:])]
        return replace(drawn, inputs=torch.cat([drawn.inputs[:plain], *views]))

    def copy(self) -> Self:
        """A learner that can go on without changing this one. They share what is never changed in place."""
        other = copy(self)
        other.encoder, other.views, other.generator = deepcopy((self.encoder, self.views, self.generator))
        return other

    def _carry_prototypes(self, teacher: Encoder, new: Examples) -> None:
        if self.prototypes is not None:
            inputs = self.sample(new, self.settings.carry_views).inputs
            features = teacher.features(inputs), self.encoder.features(inputs)
            self.prototypes = self.prototypes.carried(*features)
            self.remote = self.remote and self.remote.carried(*features)

    def _add_prototypes(self, new: Examples) -> None:
        """A class's plain windows and its views each count for half of its windows."""
        if not (most := _affordable(self.settings.prototype_views, new)):
            return
        for number in new.classes.unique().tolist():
            rows = (new.classes == number).nonzero().flatten().cpu()
            rows = rows[torch.randperm(len(rows), generator=self.generator)]
            count, plain = len(rows), new.inputs[rows[:most]]
            halves = self.encoder.features(plain), self._view_features(plain[torch.arange(most) % len(plain)])
            weights = torch.cat([torch.full((len(half),), count / 2 / len(half)) for half in halves])
            found = Prototypes.of(torch.cat(halves), torch.full((len(weights),), number), weights)
            self.prototypes = (
                (self.prototypes + found).capped(self.settings.max_count) if self.prototypes else found
            )

    def _view_features(self, inputs: Tensor) -> Tensor:
        return self.encoder.features(
            inputs, lambda batch: self.encoder.describe(self.views(batch, self.generator))
        )

    def _remember(self, new: Examples) -> None:
        replay = (self.replay or Replay(new[:0], torch.empty(0))).offered(new, self.generator)
        ranks = self.strategy.policy(replay, self.distances)
        self.replay = replay[ranks.argsort(stable=True)[: self.settings.replay_windows]]


def _affordable(count: int, examples: Examples) -> int:
    """`count`, or fewer where inputs are so large that their views would fill the memory."""
    return min(count, max(200, SAMPLE_BYTES // examples.inputs[0].nbytes))

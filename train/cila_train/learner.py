"""CILA (Wen et al., 2024, Algorithm 1), with prototypes in place of a linear probe."""

import math
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import tqdm

from cila_train.encoder import Encoder, SensorEncoder, batches
from cila_train.examples import UNLABELLED, Examples
from cila_train.held_out import HeldOut
from cila_train.objective import CilaLoss, Losses, adaptive_weight
from cila_train.optimiser import Optimiser
from cila_train.prototypes import Prototypes
from cila_train.replay import Policy, Replay, class_balanced
from cila_train.sampling import Batch, Sampler, partly_replayed
from cila_train.settings import Settings
from cila_train.space import Space
from cila_train.templates import with_templates
from cila_train.views import Views, cropped

SAMPLE_BYTES = 64_000_000
FEW_WINDOWS = 10  # Of a class. Fewer raise the shrinkage no further.
LEAST_GAIN = 0.005  # In held-out accuracy, for a round of training to be followed by another.
# With no raw windows, distillation holds the features where the prototypes know them.
FEATURE_WEIGHT, FEATURE_WEIGHT_WITH_TEMPLATES = 15.0, 1.0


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
        self.templates: Examples | None = None  # Replayed where no raw window may be kept.
        self.prototypes: Prototypes | None = None
        self.remote: Prototypes | None = None  # The other sites' prototypes, in a federation.

    def learn(self, new: Examples, *, freeze_encoder: bool = False) -> Losses:
        """One increment: new classes, more of old ones, unlabelled windows, or any mix of them."""
        losses, frames = Losses(), self._framed(new)
        trains = self.settings.steps > 0 and self._has_contrast(new)
        if not self.increments:
            self.encoder.calibrate(frames.inputs)
            if trains:
                losses = self._train_while_it_pays(frames, teacher=None)
        elif trains and not freeze_encoder and (new.labelled or self.settings.replay_windows):
            teacher = deepcopy(self.encoder)
            losses = self._train_while_it_pays(frames, teacher)
            self.past_losses += losses
            self.carry_prototypes(teacher, frames)
        if len(labelled := new.labelled):
            self._add_prototypes(frames.labelled)
            self._remember(labelled)
        self.increments += 1
        return losses

    def train(
        self, new: Examples, teacher: Encoder | None, length: float = 1.0, anchors: Tensor | None = None
    ) -> Losses:
        """One round on `new` and on what is replayed. The prototypes stay in the encoder's old space.

        `anchors` fixes where each class is drawn to among the projections; otherwise that is learned.
        """
        new, replayed = self._framed(new), self._replayed(new)
        pool, steps = replayed + new, self._steps(replayed, new, length)
        trained_anchors = []
        if self.settings.against_prototypes and anchors is None:
            trained_anchors.append(anchors := self._projected_means(pool))
        # With no raw window of the old classes, the new ones alone would set the statistics of batch norm.
        is_blind = teacher is not None and not self.settings.replay_windows
        feature_weight = self._feature_weight() if is_blind else 0.0
        loss = self.strategy.loss(self.encoder.train(not is_blind), teacher, self.weight)
        optimiser = self.strategy.optimiser(loss.parameters() + trained_anchors, self.settings, len(steps))
        sums = torch.zeros(2)
        for rows in tqdm(steps.to(pool.classes.device), "Learning", leave=False, disable=None):
            views = self.views(cropped(pool.inputs, self.settings.crop, self.generator)[rows], self.generator)
            total, *terms = loss(
                Batch(views, pool.classes[rows], rows < len(replayed), anchors, feature_weight)
            )
            optimiser.step(total)
            sums += torch.stack(terms).detach().cpu()
        self.encoder.eval()
        return Losses(*(sums / max(len(steps), 1)).tolist())

    def carry_prototypes(self, teacher: Encoder, new: Examples) -> None:
        """Move the prototypes from the space of `teacher` to the encoder's."""
        if self.prototypes is not None:
            views = self.sample(new, self.settings.carry_views)
            features = teacher.features(views.inputs), self.encoder.features(views.inputs)
            self.prototypes = self.prototypes.carried(*features)
            self.remote = self.remote and self.remote.carried(*features)
            if self.settings.refreshed and self.replay and self.replay.examples:
                kept = self.replay.examples.classes
                is_kept = torch.isin(views.classes, kept)
                classes = views.classes[is_kept]
                weights = kept.bincount()[classes] / classes.bincount()[classes]
                self.prototypes = self.prototypes.refreshed(
                    Prototypes.of(features[1][is_kept], classes, weights)
                )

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
        windows = max(prototypes.counts[prototypes.counts > 0].median().item(), FEW_WINDOWS)
        shrinkage = max(self.settings.shrinkage, self.settings.shrinkage_windows / windows)
        return prototypes.shrunk(self.encoder.pooled, shrinkage)

    def sample(self, new: Examples, count: int) -> Examples:
        """Frames from `new` and from replay, every class equally likely. Most are changed into views."""
        known = self._replayed(new := self._framed(new)) + new
        count = _affordable(count, known)
        drawn, plain = known[known.balanced_rows(count, self.generator)], count // 4
        views = [self.views(batch, self.generator) for batch in batches(drawn.inputs[plain:])]
        return replace(drawn, inputs=torch.cat([drawn.inputs[:plain], *views]))

    def renumber_templates(self, numbers: Tensor) -> None:
        """Class `c` becomes `numbers[c]`, or goes if that is -1."""
        if self.templates:
            classes = numbers[self.templates.classes]
            self.templates = replace(self.templates, classes=classes)[classes >= 0]

    def copy(self) -> Self:
        """A learner that can go on without changing this one. They share what is never changed in place."""
        other = copy(self)
        other.encoder, other.views, other.generator = deepcopy((self.encoder, self.views, self.generator))
        return other

    def _has_contrast(self, new: Examples) -> bool:
        """One class alone has nothing to be contrasted with."""
        classes = torch.cat([each.classes for each in (*self._remembered(), new)]).unique().tolist()
        return len(classes) > 1 or UNLABELLED in classes

    def _train_while_it_pays(self, new: Examples, teacher: Encoder | None) -> Losses:
        """Longer and longer rounds, until one no longer helps the held-out windows."""
        *trials, last = self.settings.rounds
        held = HeldOut.of(new, self._replayed(new), self.generator) if trials else None
        if held is None:
            return self.train(new, teacher, last)
        accuracy = held.accuracy(self.encoder, self.settings.shrinkage)
        for length in trials:
            losses = self.train(held.rest, teacher, length)
            before, accuracy = accuracy, held.accuracy(self.encoder, self.settings.shrinkage)
            if accuracy < before + LEAST_GAIN:
                return losses
        return self.train(new, teacher, last)  # Nothing is left to decide, so nothing is held out.

    def _steps(self, replayed: Examples, new: Examples, length: float) -> Tensor:
        """The rows of each step of a round, once for each view."""
        draws = [
            self.strategy.sampler(replayed, new, self.settings, self.generator)
            for _ in range(math.ceil(length))
        ]
        steps = torch.cat(draws)[: math.ceil(length * len(draws[0]))]
        return steps if self.settings.against_prototypes else steps.repeat(1, 2)

    def _feature_weight(self) -> float:
        known = int(self.prototypes.counts.count_nonzero()) if self.prototypes else 0
        has_templates = self.templates and len(self.templates.classes.unique()) >= known
        return FEATURE_WEIGHT_WITH_TEMPLATES if has_templates else FEATURE_WEIGHT

    def _framed(self, examples: Examples) -> Examples:
        # The FFT refuses an empty batch, so a blank window stands in to give the shape.
        inputs = examples.inputs if examples else examples.inputs.new_zeros(1, *examples.inputs.shape[1:])
        frames = torch.cat([*map(self.encoder.frames, batches(inputs))])
        return replace(examples, inputs=frames[: len(examples)])

    def _replayed(self, new: Examples) -> Examples:
        """The frames of all that is remembered. If nothing is, an empty part of `new`."""
        parts = self._remembered()
        return reduce(add, map(self._framed, parts)) if parts else new[:0]

    def _remembered(self) -> list[Examples]:
        return [each for each in (self.replay and self.replay.examples, self.templates) if each]

    def _projected_means(self, pool: Examples) -> Tensor:
        """Each class's mean projection, from which training moves it on."""
        known = pool.labelled[torch.randperm(len(pool.labelled), generator=self.generator)[:1000]]
        means = torch.zeros(max(1, int(pool.classes.max()) + 1), self.encoder.projected)
        if known:
            found = self.encoder.features(
                known.inputs, lambda batch: self.encoder.project(self.encoder(batch))
            )
            means.index_add_(0, known.classes.cpu(), found)
        return normalize(means + 1e-3).to(pool.inputs.device).requires_grad_()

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
        if self.settings.templates and not self.settings.replay_windows:
            assert isinstance(self.encoder, SensorEncoder)
            self.templates = with_templates(self.templates, self._framed(new), self.encoder, self.generator)


def _affordable(count: int, examples: Examples) -> int:
    """`count`, or fewer where inputs are so large that their views would fill the memory."""
    return min(count, max(200, SAMPLE_BYTES // examples.inputs[0].nbytes))

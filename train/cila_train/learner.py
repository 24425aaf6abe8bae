"""CILA (Wen et al., 2024, Algorithm 1), with prototypes in place of a linear probe."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor
from tqdm import tqdm

from cila_train.consolidation import importance
from cila_train.descent import Descent
from cila_train.encoder import Encoder, batches
from cila_train.examples import Examples
from cila_train.objective import Batch, Objective
from cila_train.prototypes import Prototypes
from cila_train.replay import Replay
from cila_train.settings import Settings
from cila_train.space import Space
from cila_train.views import Views, cropped
from cila_train.weight import Losses, adaptive_weight

SAMPLE_BYTES = 64_000_000


class Learner:
    """Learns classes, numbered from 0, one increment at a time."""

    def __init__(self, encoder: Encoder, views: Views, settings: Settings) -> None:
        self.encoder, self.views, self.settings = encoder.eval(), views, settings
        self.generator = torch.Generator().manual_seed(settings.seed)
        self.increments = 0
        self.past_losses = Losses()
        self.importance = torch.zeros(())
        self.replay: Replay | None = None
        self.prototypes: Prototypes | None = None
        self.remote: Prototypes | None = None  # Other sites', in a federation.
        self.frozen = False  # While set, increments change only the prototypes.

    @property
    def weight(self) -> float:
        """The distillation weight of the next increment."""
        return adaptive_weight(self.past_losses, self.settings)

    def learn(self, new: Examples) -> Losses:
        """One increment: new classes, more of old ones, unlabelled windows, or any mix of them."""
        losses = Losses()
        if not self.increments:
            self.encoder.calibrate(new.inputs)
            losses = self._train(new, teacher=None)
        elif self.settings.replay_windows and self.settings.steps and not self.frozen:
            teacher = deepcopy(self.encoder)
            losses = self._train(new, teacher)
            self.past_losses += losses
            self._carry_prototypes(teacher, new)
        if len(labelled := new.labelled):
            self._add_prototypes(labelled)
            self._remember(labelled)
        self.increments += 1
        return losses

    def rehearse(self) -> None:
        """Train the encoder on the replay buffer alone. The prototypes stay behind, in the old space."""
        assert self.replay is not None, "nothing is remembered"
        self._train(self.replay.examples, teacher=deepcopy(self.encoder))

    def predict(self, inputs: Tensor) -> Tensor:
        """The nearest class of each input."""
        return self.distances(inputs).argmin(1)

    def distances(self, inputs: Tensor) -> Tensor:
        """Shaped (count, classes)."""
        return Space(self.trusted()).distances(self.encoder.features(inputs))

    def trusted(self) -> Prototypes:
        """The prototypes to classify by."""
        assert self.prototypes is not None, "no class has been learned"
        prototypes = self.prototypes + self.remote if self.remote else self.prototypes
        doubt = self.settings.doubt
        return prototypes.doubted(self.encoder.pooled, doubt) if doubt else prototypes

    def sample(self, new: Examples, count: int) -> Examples:
        """Windows from `new` and from replay, every class equally likely. Most are changed into views."""
        known = self.replay.examples + new if self.replay else new
        count = _affordable(count, known)
        drawn, plain = known[known.balanced_rows(count, self.generator)], count // 4
        views = [self.views(batch, self.generator) for batch in batches(drawn.inputs[plain:])]
        return replace(drawn, inputs=torch.cat([drawn.inputs[:plain], *views]))

    def _train(self, new: Examples, teacher: Encoder | None) -> Losses:
        settings = self.settings
        steps = settings.steps_for(len(new), first=teacher is None)
        if teacher is not None and settings.teacher_batch_statistics:
            teacher = deepcopy(teacher).train()
        objective = Objective(self.encoder.train(), teacher, self.weight, self.importance, settings)
        descent = Descent(objective.parameters(), settings, steps)
        sums = torch.zeros(2)
        for batch in tqdm(self._batches(new, steps), "Learning", steps, leave=False, disable=None):
            loss, *parts = objective(batch)
            descent.step(loss)
            sums += torch.stack(parts).detach().cpu()
        self.encoder.eval()
        if settings.ewc_weight:
            contrast = (objective(batch)[1] for batch in self._batches(new, 20))
            self.importance = self.importance + importance(self.encoder, contrast)
        return Losses(*(sums / max(steps, 1)).tolist())

    def _batches(self, new: Examples, steps: int) -> Iterator[Batch]:
        if not steps:
            return
        size, share = self.settings.batch, self.settings.replay_share
        old = self.replay.examples if self.replay else new[:0]
        pool = old + new
        if share is None:
            draws = torch.randint(len(pool), (steps, size), generator=self.generator)
        else:
            replayed = round(size * share) if len(old) else 0
            draws = len(old) + new.balanced_rows(steps * (size - replayed), self.generator).view(steps, -1)
            if replayed:
                draws = torch.cat(
                    [draws, torch.randint(len(old), (steps, replayed), generator=self.generator)], 1
                )
        for rows in draws.repeat(1, 2).to(pool.classes.device):
            inputs = cropped(pool.inputs, self.settings.crop, self.generator)[rows]
            yield Batch(self.views(inputs, self.generator), pool.classes[rows], rows < len(old))

    def _carry_prototypes(self, teacher: Encoder, new: Examples) -> None:
        if self.prototypes is not None:
            inputs = self.sample(new, self.settings.carry_views).inputs
            features = teacher.features(inputs), self.encoder.features(inputs)
            self.prototypes = self.prototypes.carried(*features)
            self.remote = self.remote and self.remote.carried(*features)

    def _add_prototypes(self, new: Examples) -> None:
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
                (self.prototypes + found).faded(self.settings.memory) if self.prototypes else found
            )

    def _view_features(self, inputs: Tensor) -> Tensor:
        return self.encoder.features(
            inputs, lambda batch: self.encoder.describe(self.views(batch, self.generator))
        )

    def _remember(self, new: Examples) -> None:
        replay = (self.replay or Replay(new[:0], torch.empty(0))).offered(new, self.generator)
        margins = None
        if self.settings.replay_policy == "hard-negative":
            distances, own = self.distances(replay.examples.inputs), replay.examples.classes.cpu()[:, None]
            margins = distances.scatter(1, own, torch.inf).amin(1) - distances.gather(1, own).flatten()
        ranked = replay.ranked(self.settings.replay_policy, margins)
        self.replay = replay[ranked[: self.settings.replay_windows]]


def _affordable(count: int, examples: Examples) -> int:
    """`count`, or fewer where inputs are so large that their views would fill the memory."""
    return min(count, max(200, SAMPLE_BYTES // examples.inputs[0].nbytes))

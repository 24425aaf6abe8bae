"""Cila's own learner, as the gateway runs it: CILA with carried prototypes."""

from copy import copy
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from cila_bench.methods import Setup
from cila_bench.methods.policies import by_crowding
from cila_train import checkpoint
from cila_train.encoder import Encoder
from cila_train.examples import Examples
from cila_train.learner import Learner
from cila_train.objective import Losses
from cila_train.space import Space


class _Learner(Learner):
    """Cila's learner, for streams that a gateway never meets."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup.encoder, setup.views, setup.settings, setup.settings.strategy())
        self._shared_classes = setup.classes if setup.settings.shared_classes else None
        self._rate_decay = setup.settings.rate_decay
        if setup.settings.by_crowding:
            self.strategy = replace(
                self.strategy,
                policy=lambda replay, _: by_crowding(replay, Space(self.regularised()).prototypes),
            )

    def train(
        self, new: Examples, teacher: Encoder | None, length: float = 1.0, anchors: Tensor | None = None
    ) -> Losses:
        learner = copy(self)  # It trains the same encoder, under other labels and at another rate.
        rate = self.settings.learning_rate / (1 + self.increments) ** self._rate_decay
        learner.settings = replace(self.settings, learning_rate=rate)
        if self._shared_classes:
            new = _shared(new, self._shared_classes)
            if self.replay:
                learner.replay = replace(
                    self.replay, examples=_shared(self.replay.examples, self._shared_classes)
                )
        return Learner.train(learner, new, teacher, length, anchors)

    def sample(self, new: Examples, count: int) -> Examples:
        """A gateway spares its memory by drawing fewer views of large inputs. A benchmark draws them all."""
        drawn = super().sample(new, count)
        return drawn if len(drawn) >= count else drawn + self.sample(new, count - len(drawn))


def _shared(examples: Examples, classes: int) -> Examples:
    return replace(examples, classes=examples.classes % classes)


class Cila:
    """Each domain's version of a class gets its own prototype, and by default its own label in the loss."""

    def __init__(self, setup: Setup) -> None:
        self.learner = _Learner(setup)
        self.classes, self.domains = setup.classes, setup.domains

    def learn(self, new: Examples) -> None:
        self.learner.learn(self.numbered(new))

    def numbered(self, new: Examples) -> Examples:
        """The next increment, with the classes that the learner is to see."""
        offset = self.classes * self.learner.increments if self.domains else 0
        return replace(new, classes=new.classes + offset)

    def scores(self, inputs: Tensor) -> Tensor:
        distances = self.learner.distances(inputs)
        distances = pad(distances, (0, -distances.shape[1] % self.classes), value=torch.inf)
        return -distances.view(len(inputs), -1, self.classes).amin(1)

    def tensors(self) -> dict[str, Tensor]:
        return checkpoint.tensors(self.learner)

    def restore(self, saved: dict[str, Tensor]) -> None:
        checkpoint.restore(self.learner, saved)

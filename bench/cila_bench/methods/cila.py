"""Cila's own learner, as the gateway runs it: CILA with carried prototypes."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from cila_bench.methods import Setup
from cila_train import checkpoint
from cila_train.examples import Examples
from cila_train.learner import Learner


class _WholeSampleLearner(Learner):
    """A gateway spares its memory by drawing fewer views of large inputs. A benchmark draws them all."""

    def sample(self, new: Examples, count: int) -> Examples:
        drawn = super().sample(new, count)
        return drawn if len(drawn) >= count else drawn + self.sample(new, count - len(drawn))


class Cila:
    """Like the paper, it learns each domain's version of a class as a class of its own."""

    def __init__(self, setup: Setup) -> None:
        self.learner = _WholeSampleLearner(
            setup.encoder, setup.views, setup.settings, setup.settings.strategy()
        )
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

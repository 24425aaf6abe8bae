"""Elastic weight consolidation (Kirkpatrick et al., 2017), with one running Fisher information. No buffer."""

from copy import deepcopy

import torch
from torch import Tensor

from cila_bench.methods import Setup
from cila_bench.methods.consolidation import elastic_penalty, importance
from cila_bench.methods.fine_tuning import FineTuning
from cila_train.examples import Examples

FISHER_EXAMPLES = 100


class ElasticWeights(FineTuning):
    def __init__(self, setup: Setup, stiffness: float = 100.0) -> None:
        super().__init__(setup)
        self.stiffness = stiffness

    def learn(self, new: Examples) -> None:
        self._anchor = deepcopy(self.network)
        super().learn(new)
        inputs = self.sample(new, FISHER_EXAMPLES).inputs
        for one in inputs.split(1):
            # The Fisher information takes its labels from the network's own beliefs.
            logits = self.masked(self.network(one))
            label = torch.multinomial(logits.detach().softmax(1)[0].cpu(), 1, generator=self.generator)
            found = importance(self.network, [self.error(logits, label.to(self.device))]) / len(inputs)
            self.memory["fisher"] = self.memory.get("fisher", 0) + found

    def loss(self, batch: Examples) -> Tensor:
        if (fisher := self.memory.get("fisher")) is None:
            return super().loss(batch)
        return super().loss(batch) + self.stiffness * elastic_penalty(self.network, self._anchor, fisher)

"""Theorem 2's rule: raise λ by a step whenever the weighted training losses pass a threshold."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from cila_bench.methods import Setup
from cila_bench.methods.cila_paper import PaperCila, Probe
from cila_bench.paper.theory.bounds import Lemma, equal_shares, gamma
from cila_train.examples import Examples

STEP = 0.1  # Δ


def weighted_losses(losses: Sequence[float], weight: float) -> float:
    """U, from the training losses of the second task onward."""
    total = 0.0
    for earlier, loss in enumerate(losses, 1):
        total = Lemma().alpha * total + loss / gamma(weight, equal_shares(earlier))
    return total


def next_weight(losses: Sequence[float], weight: float) -> float:
    """The paper names no threshold. This one is what U would be if no task were harder than the second."""
    threshold = weighted_losses([losses[0]] * len(losses), weight)
    return weight + STEP if weighted_losses(losses, weight) > threshold else weight


class ThresholdCila(PaperCila):
    def __init__(self, setup: Setup, probe: Probe | None = None) -> None:
        super().__init__(replace(setup, settings=replace(setup.settings, weight_rule="fixed")), probe)
        self.losses: list[float] = []

    def learn(self, new: Examples) -> None:
        learner, before = self.learner, self.learner.past_losses
        super().learn(new)
        if learner.increments > 1:
            contrastive = learner.past_losses.contrastive - before.contrastive
            distillation = learner.past_losses.distillation - before.distillation
            self._note(contrastive + learner.weight * distillation)

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | {"losses": torch.tensor(self.losses, dtype=torch.float64)}

    def restore(self, saved: dict[str, Tensor]) -> None:
        super().restore(saved)
        for loss in saved["losses"].tolist():
            self._note(loss)

    def _note(self, loss: float) -> None:
        self.losses.append(loss)
        weight = next_weight(self.losses, self.learner.weight)
        self.learner.strategy = replace(self.learner.strategy, weight=lambda _: weight)

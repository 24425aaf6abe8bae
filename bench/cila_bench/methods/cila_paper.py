"""CILA as published (Wen et al., 2024): Co2L's training with an adaptive weight, then a linear probe."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from cila_bench.methods import Setup
from cila_bench.methods.cila import Cila
from cila_bench.methods.optimisers import Sgd
from cila_bench.methods.variants import Variant
from cila_train.examples import Examples

PROBE_BATCH = 512


@dataclass(frozen=True)
class Probe:
    """How the linear classifier is fitted to the frozen encoder."""

    views: int = 3000
    steps: int = 500
    learning_rate: float = 1.0


class PaperCila(Cila):
    """The schedule, temperatures and weight rule are the setup's."""

    def __init__(self, setup: Setup, probe: Probe | None = None) -> None:
        settings = replace(
            setup.settings,
            replay_share=None,
            replay_anchors=False,
            instance_weight=0.0,
            embedding_weight=0.0,
            teacher_batch_statistics=True,
            prototype_views=0,
        )
        super().__init__(replace(setup, settings=settings))
        self.probe = probe or Probe()
        self.weights = torch.zeros(setup.classes, setup.encoder.width)
        self.biases = torch.full((setup.classes,), -torch.inf)

    def learn(self, new: Examples) -> None:
        # The probe sees what the encoder saw: the increment, and the buffer as it was before.
        known = self.numbered(new)
        if self.learner.replay:
            known = self.learner.replay.examples + known
        super().learn(new)
        self._fit_probe(known)

    def scores(self, inputs: Tensor) -> Tensor:
        return linear(self._features(inputs), self.weights, self.biases)

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | {"probe.weights": self.weights, "probe.biases": self.biases}

    def restore(self, saved: dict[str, Tensor]) -> None:
        super().restore(saved)
        self.weights, self.biases = saved["probe.weights"], saved["probe.biases"]

    def _features(self, inputs: Tensor) -> Tensor:
        return self.learner.encoder.features(inputs, self.learner.encoder)

    def _fit_probe(self, known: Examples) -> None:
        """Class-balanced: draw a class, then one of its examples. Each domain thus gets its share too."""
        probe, views, generator = self.probe, self.learner.views, self.learner.generator
        rows = known.balanced_rows(probe.views, generator)
        features = torch.cat(
            [self._features(views(known.inputs[part], generator)) for part in rows.split(1024)]
        )
        present, classes = (known.classes[rows].cpu() % self.classes).unique(return_inverse=True)
        weights = torch.zeros(len(present), features.shape[1], requires_grad=True)
        biases = torch.zeros(len(present), requires_grad=True)
        schedule = Variant(learning_rate=probe.learning_rate, weight_decay=0.0)
        optimiser = Sgd([weights, biases], schedule, probe.steps)
        for batch in torch.randint(len(rows), (probe.steps, PROBE_BATCH), generator=generator):
            optimiser.step(cross_entropy(linear(features[batch], weights, biases), classes[batch]))
        self.biases.fill_(-torch.inf)
        self.weights[present], self.biases[present] = weights.detach(), biases.detach()

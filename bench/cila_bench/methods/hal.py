"""Hindsight anchor learning (Chaudhry et al., 2021): replay, and hold the most fragile points still."""

from copy import deepcopy

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import mse_loss

from cila_bench.methods import Setup
from cila_bench.methods.gradients import gradient, loss_with_gradient
from cila_bench.methods.rehearsal import Rehearsal
from cila_train.examples import Examples

EMBEDDING_WEIGHT = 0.1  # The paper's γ.
RATE = 0.03  # Its α: of the step ahead, of the hindsight network, and of the anchors.
ANCHOR_STEPS = 100


class HindsightAnchors(Rehearsal):
    def __init__(self, setup: Setup, anchor_weight: float = 0.1) -> None:
        """`anchor_weight` is the paper's λ."""
        super().__init__(setup)
        self.anchor_weight = anchor_weight

    def learn(self, new: Examples) -> None:
        self._increment = self.next_increment
        super().learn(new)
        anchors = self._anchors(new)
        self.memory["anchors"] = torch.cat([self.memory.get("anchors", anchors[:0]), anchors])

    def loss(self, batch: Examples) -> Tensor:
        mixed = batch + self.recall(self.draw_for(batch)) if self.kept else batch
        self.share(batch, self._increment)
        if "anchors" not in self.memory:
            return super().loss(mixed)
        step = gradient(super().loss(mixed), self.network)
        return loss_with_gradient(step, self.network) + self.anchor_weight * self.anchor_shift(step)

    def anchor_shift(self, step: Tensor) -> Tensor:
        """How far a plain descent along `step` would move the outputs on the anchors."""
        anchors, now = self.memory["anchors"], dict(self.network.named_parameters())
        parts = step.split([each.numel() for each in now.values()])
        ahead = {
            name: now[name] - RATE * part.view_as(now[name]) for name, part in zip(now, parts, strict=True)
        }
        self.network.eval()  # Anchors must not count toward batch statistics.
        shift = mse_loss(self.network(anchors), functional_call(self.network, ahead, anchors))
        self.network.train()
        return shift

    def _anchors(self, new: Examples) -> Tensor:
        """For each class, the input near the task that a return to the buffer would harm most."""
        hindsight, classes = self._hindsight(), new.classes.unique()
        sample = self.sample(new, 256).inputs.float()
        centre = self.encoder.features(sample, self.encoder).mean(0).to(self.device)
        noise = torch.randn(len(classes), *sample.shape[1:], generator=self.generator).to(self.device)
        anchors = sample.mean(0) + sample.std(0) * noise
        for _ in range(ANCHOR_STEPS):
            features = self.encoder(anchors.requires_grad_())
            harm = self.error(hindsight(anchors), classes) - self.error(self.head(features), classes)
            gain = harm - EMBEDDING_WEIGHT * (features - centre).square().sum(1).mean()
            (slope,) = torch.autograd.grad(len(classes) * gain, anchors)
            # The variance makes the step the same whatever unit the inputs have.
            anchors = (anchors + RATE * sample.var() * slope).detach().clamp(sample.min(), sample.max())
        return anchors

    def _hindsight(self) -> torch.nn.Module:
        """The network after one pass over the buffer, standing in for what later tasks will do to it."""
        network = deepcopy(self.network).train()
        for rows in self.draw(self.kept).tensor_split(max(1, self.kept // self.settings.batch)):
            batch = self.recall(rows)
            loss = self.error(network(batch.inputs), batch.classes)
            slopes = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
            for parameter, slope in zip(network.parameters(), slopes, strict=True):
                parameter.detach().sub_(RATE * slope)
        return network.eval()

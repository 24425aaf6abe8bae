"""The optimisers of the published methods."""

import math

import torch
from torch import Tensor
from torch.optim.sgd import sgd

from cila_train.optimiser import Optimiser


class Sgd(Optimiser):
    """With momentum and a cosine decay. A variant's `warm_up_steps` replaces the usual tenth of the steps."""

    def _update(self, gradients: list[Tensor], rate: float) -> None:
        if (warm_up_steps := getattr(self._settings, "warm_up_steps", None)) is not None:
            middle = self._taken - 0.5
            rise = middle / warm_up_steps if warm_up_steps else 1.0
            decay = (1 + math.cos(math.pi * middle / self._steps)) / 2
            rate = self._settings.learning_rate * min(rise, decay)
        sgd(
            self._parameters, gradients, list(self._momenta), lr=rate, momentum=0.9,
            weight_decay=self._settings.weight_decay, dampening=0, nesterov=False, maximize=False,
        )  # fmt: skip


class PlainSgd(Optimiser):
    """A constant rate and no momentum, as Buzzega et al. (2020) train every baseline."""

    def step(self, loss: Tensor) -> None:
        slopes = torch.autograd.grad(loss, self._parameters, allow_unused=True)
        rate, decay = self._settings.learning_rate, self._settings.weight_decay
        for parameter, slope in zip(self._parameters, slopes, strict=True):
            if slope is not None:
                parameter.detach().mul_(1 - rate * decay).sub_(slope, alpha=rate)

"""AdamW with a warm-up and a cosine decay."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from cila_train.settings import Settings

WARM_UP = 0.1  # Of the steps.


class Optimiser:
    """Calls torch's functional optimiser: its classes import the compiler, which takes seconds on a Pi."""

    def __init__(self, parameters: Iterable[Tensor], settings: Settings, steps: int) -> None:
        self._parameters, self._settings, self._steps, self._taken = list(parameters), settings, steps, 0
        self._momenta = [torch.zeros_like(each) for each in self._parameters]
        self._squares = [torch.zeros_like(each) for each in self._parameters]
        self._counts = [each.new_zeros(()) for each in self._parameters]

    def step(self, loss: Tensor) -> None:
        found = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        # The fused kernel walks memory in order, so each gradient must be laid out like its parameter.
        gradients = [
            torch.empty_like(each).copy_(slope) for each, slope in zip(self._parameters, found, strict=True)
        ]
        done = (self._taken + 0.5) / self._steps
        rate = self._settings.learning_rate * min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2)
        self._taken += 1
        with torch.no_grad():
            self._update(gradients, rate)

    def _update(self, gradients: list[Tensor], rate: float) -> None:
        adamw(
            self._parameters, gradients, self._momenta, self._squares, [], self._counts, fused=True,
            lr=rate, weight_decay=self._settings.weight_decay, beta1=0.9, beta2=0.999, eps=1e-8,
            amsgrad=False, maximize=False,
        )  # fmt: skip

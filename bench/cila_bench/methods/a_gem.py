"""Averaged GEM (Chaudhry et al., 2019): one constraint, from a random batch of all earlier tasks."""

from torch import Tensor

from cila_bench.methods.gradients import gradient, loss_with_gradient
from cila_bench.methods.rehearsal import Rehearsal
from cila_train.examples import Examples


class AveragedGem(Rehearsal):
    def learn(self, new: Examples) -> None:
        super().learn(new)
        self.share(new, self.next_increment)

    def loss(self, batch: Examples) -> Tensor:
        if not self.kept:
            return super().loss(batch)
        reference = gradient(super().loss(self.recall(self.draw_for(batch))), self.network)
        step = gradient(super().loss(batch), self.network)
        return loss_with_gradient(deflect(step, reference), self.network)


def deflect(step: Tensor, reference: Tensor) -> Tensor:
    """`step` without whatever part of it points against `reference`."""
    overlap = step @ reference
    return step - overlap / (reference @ reference) * reference if overlap < 0 else step

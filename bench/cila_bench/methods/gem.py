"""Gradient episodic memory (Lopez-Paz and Ranzato, 2017): no step may raise an earlier task's loss."""

import torch
from scipy.optimize import nnls
from torch import Tensor

from cila_bench.methods.gradients import gradient, loss_with_gradient
from cila_bench.methods.rehearsal import Rehearsal
from cila_train.examples import Examples

MARGIN = 0.5  # The paper's γ, which leans a projected step toward helping the earlier tasks.


class Gem(Rehearsal):
    def learn(self, new: Examples) -> None:
        super().learn(new)
        self.share(new, self.next_increment)

    def loss(self, batch: Examples) -> Tensor:
        if not self.kept:
            return super().loss(batch)
        loss, numbers = super().loss, self.column("increment")
        earlier = [gradient(loss(self.recall(numbers == each)), self.network) for each in numbers.unique()]
        step = project(gradient(loss(batch), self.network), torch.stack(earlier), MARGIN)
        return loss_with_gradient(step, self.network)


def project(step: Tensor, earlier: Tensor, margin: float) -> Tensor:
    """The vector nearest to `step` that has no negative product with a row of `earlier`.

    It solves the dual problem, with one unknown for each row, all of them at least `margin`.
    """
    if (earlier @ step >= 0).all():
        return step
    step = step + margin * earlier.sum(0)
    gram, overlaps = (earlier @ earlier.T).double().cpu(), (earlier @ step).double().cpu()
    root = torch.linalg.cholesky(gram + 1e-6 * gram.trace() * torch.eye(len(gram)))
    amounts, _ = nnls(root.T.numpy(), torch.linalg.solve(root, -overlaps).numpy())
    return step + torch.from_numpy(amounts).to(step) @ earlier

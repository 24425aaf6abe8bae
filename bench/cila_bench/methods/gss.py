"""Greedy gradient-based sample selection (Aljundi et al., 2019): keep the buffer's gradients diverse."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from cila_bench.methods.gradients import gradient
from cila_bench.methods.rehearsal import Rehearsal
from cila_train.examples import Examples

CANDIDATES = 10  # Of each batch, since every one costs a gradient. The paper's batches are this small.
SUBSETS, SUBSET_SIZE = 3, 10  # Of the buffer, to compare them with.


class GradientSelection(Rehearsal):
    def loss(self, batch: Examples) -> Tensor:
        mixed = batch + self.recall(self.draw_for(batch)) if self.kept else batch
        self.network.eval()  # One example has no batch statistics.
        self.admit(batch[:CANDIDATES], self.likeness(batch[:CANDIDATES]))
        self.network.train()
        return super().loss(mixed)

    def likeness(self, candidates: Examples) -> Tensor:
        """For each, 1 plus the highest cosine between its gradient and that of a subset of the buffer."""
        if not self.kept:
            return torch.ones(len(candidates))
        subsets = torch.stack([self._direction(self.recall(self.draw(SUBSET_SIZE))) for _ in range(SUBSETS)])
        own = (self._direction(candidates[row : row + 1]) for row in range(len(candidates)))
        return torch.stack([1 + (subsets @ direction).max() for direction in own]).cpu().clamp(min=1e-6)

    def admit(self, candidates: Examples, likeness: Tensor) -> None:
        """A full buffer takes only those that point against it, each in place of a redundant member."""
        size = min(self.settings.replay_windows, self.kept + len(candidates))
        self.append(candidates, likeness=likeness)
        rows, scores = torch.arange(size), self.column("likeness").cpu()
        for row in range(size, self.kept):
            if scores[row] < 1:
                slot = torch.multinomial(scores[rows], 1, generator=self.generator)
                rival = scores[rows[slot]]
                if torch.rand(1, generator=self.generator) < rival / (rival + scores[row]):
                    rows[slot] = row
        self.keep(rows)

    def _direction(self, examples: Examples) -> Tensor:
        loss = self.error(self.network(examples.inputs), examples.classes)
        return normalize(gradient(loss, self.network), dim=0)

"""Function distance regularisation (Benjamin et al., 2019): stay near each task's final outputs."""

from torch import Tensor

from cila_bench.methods.rehearsal import Rehearsal
from cila_train.examples import Examples
from cila_train.optimiser import Optimiser


class FunctionDistance(Rehearsal):
    """As Buzzega et al. (2020) run it: a step on the new batch, then a step back toward the kept outputs."""

    def learn(self, new: Examples) -> None:
        self.updates = 2 if self.kept else 1
        super().learn(new)
        candidates = self.sample(new, self.settings.replay_windows)
        outputs = self.network(candidates.inputs).softmax(1)
        self.share(candidates, self.next_increment, outputs=outputs)

    def update(self, optimiser: Optimiser, batch: Examples) -> None:
        super().update(optimiser, batch)
        if self.kept:
            optimiser.step(self.distance(self.draw_for(batch)))

    def distance(self, rows: Tensor) -> Tensor:
        moved = self.logits(self.recall(rows).inputs).softmax(1) - self.column("outputs")[rows]
        distance: Tensor = moved.norm(dim=1).mean()
        return distance

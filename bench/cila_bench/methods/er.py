"""Experience replay with a reservoir (Riemer et al., 2019)."""

from torch import Tensor

from cila_bench.methods.rehearsal import Rehearsal
from cila_train.examples import Examples


class ExperienceReplay(Rehearsal):
    def loss(self, batch: Examples) -> Tensor:
        mixed = batch + self.recall(self.draw_for(batch)) if self.kept else batch
        self.offer(batch)
        return super().loss(mixed)

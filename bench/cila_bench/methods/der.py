"""Dark experience replay (Buzzega et al., 2020): match the logits that each example had when it was kept."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from cila_bench.methods import Setup
from cila_bench.methods.rehearsal import Rehearsal
from cila_train.examples import Examples


class DarkReplay(Rehearsal):
    """DER++, which also replays labels from a second draw. With no `label_weight` it is DER.

    Its softmax spans the classes yet to come too: their low logits are part of what it replays.
    """

    def __init__(self, setup: Setup, logit_weight: float = 0.1, label_weight: float = 0.5) -> None:
        super().__init__(setup)
        self.logit_weight, self.label_weight = logit_weight, label_weight

    def loss(self, batch: Examples) -> Tensor:
        if not self.kept:
            logits = self.logits(batch.inputs)
            self.offer(batch, logits=logits)
            return cross_entropy(logits, batch.classes)

        dark, labelled = map(self.draw, self._draws(len(batch)))
        rows = torch.cat([dark, labelled])
        places = torch.arange(len(rows))
        if (
            self.settings.replay_batch
        ):  # Whole draws overlap, and an example that is in both is computed once.
            rows, places = rows.unique(return_inverse=True)
        logits, replayed = self.logits((batch + self.recall(rows)).inputs).split([len(batch), len(rows)])
        on_dark, on_labelled = replayed[places].split([len(dark), len(labelled)])
        loss = cross_entropy(logits, batch.classes)
        loss = loss + self.logit_weight * mse_loss(on_dark, self.column("logits")[dark])
        if len(labelled):
            loss = loss + self.label_weight * cross_entropy(on_labelled, self.column("classes")[labelled])
        self.offer(batch, logits=logits)
        return loss

    def _draws(self, batch: int) -> tuple[int, int]:
        """How many to replay for logits, and for labels. By default a step costs what it does in ER."""
        if each := self.settings.replay_batch:
            return each, each if self.label_weight else 0
        labelled = batch // 2 if self.label_weight else 0
        return batch - labelled, labelled

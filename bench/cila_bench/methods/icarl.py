"""iCaRL (Rebuffi et al., 2017): distil the old outputs, herd exemplars, and answer with the nearest mean."""

from copy import deepcopy

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, one_hot

from cila_bench.methods.rehearsal import Rehearsal
from cila_train.examples import Examples
from cila_train.replay import rank_in_group


class Icarl(Rehearsal):
    def learn(self, new: Examples) -> None:
        self._teacher, self._distilled = deepcopy(self.network), self.seen.to(self.device, copy=True)
        self._distilled[new.classes] = False
        self.append(new)
        pool = self.recall(slice(None))
        super().learn(pool)

        # Rows stay in herding order, so an old class shrinks by dropping its last.
        share = -(-self.settings.replay_windows // int(self.seen.sum()))
        classes, chosen = pool.classes.cpu(), []
        for number in classes.unique():
            rows = (classes == number).nonzero().flatten()
            order = slice(share) if self._distilled[number] else herd(self._units(pool.inputs[rows]), share)
            chosen.append(rows[order])
        rows = torch.cat(chosen)
        ranks = rank_in_group(classes[rows], torch.arange(len(rows)))
        self.keep(rows[ranks.argsort(stable=True)[: self.settings.replay_windows]])

    def loss(self, batch: Examples) -> Tensor:
        views = self.views(batch.inputs, self.generator)
        targets = one_hot(batch.classes, len(self.seen)).float()
        if self._distilled.any():
            with torch.no_grad():
                targets = self._teacher(views).sigmoid().where(self._distilled, targets)
        logits = self.head(self.encoder.learned(views)[:, -self.encoder.width :])
        return binary_cross_entropy_with_logits(logits[:, self.seen], targets[:, self.seen])

    def scores(self, inputs: Tensor) -> Tensor:
        members = one_hot(self.column("classes").cpu(), len(self.seen)).float()
        means = normalize(members.T @ self._units(self.column("inputs")))
        return (self._units(inputs) @ means.T).masked_fill(members.sum(0) == 0, -torch.inf)

    def _units(self, inputs: Tensor) -> Tensor:
        return normalize(self.encoder.features(inputs, self.encoder))


def herd(features: Tensor, count: int) -> Tensor:
    """Rows, each chosen to bring the mean of those so far nearest to the mean of all."""
    centred, chosen = features - features.mean(0), []
    excess, lengths = torch.zeros(features.shape[1]), centred.square().sum(1)
    for _ in range(min(count, len(features))):
        chosen.append(row := int((2 * centred @ excess + lengths).argmin()))
        excess, lengths[row] = excess + centred[row], torch.inf
    return torch.tensor(chosen)

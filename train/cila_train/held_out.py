"""Windows that training does not see, which show whether more of it still pays."""

from dataclasses import dataclass
from typing import Self

import torch

from cila_train.encoder import Encoder
from cila_train.examples import UNLABELLED, Examples
from cila_train.prototypes import Prototypes
from cila_train.replay import rank_in_group
from cila_train.space import Space

SHARE = 1 / 6
FEWEST_WINDOWS = 30  # Fewer could not tell a gain from chance.
MAX_WINDOWS = 400
REFERENCE_WINDOWS = 1000
SHARPNESS = 4.0  # How soon a window counts as wholly right or wrong, as its distances part.


@dataclass(frozen=True)
class HeldOut:
    windows: Examples
    rest: Examples  # Of the increment.
    reference: Examples  # Of `rest` and of earlier increments: what the classes are measured from.

    @classmethod
    def of(cls, new: Examples, replayed: Examples, generator: torch.Generator) -> Self | None:
        """The end of each class of `new`, which is most often another recording or another person."""
        _, group, sizes = new.classes.unique(return_inverse=True, return_counts=True)
        from_end = rank_in_group(new.classes, -torch.arange(len(new)))
        is_held = (from_end < (sizes[group] * SHARE).floor()) & (new.classes != UNLABELLED)
        known = (replayed + new[~is_held]).labelled
        if is_held.sum() < FEWEST_WINDOWS or len(known.classes.unique()) < 2:
            return None
        held = new[is_held]
        ranks = rank_in_group(known.classes, torch.rand(len(known), generator=generator))
        reference = known[ranks.argsort(stable=True)[:REFERENCE_WINDOWS]]
        return cls(
            held[torch.randperm(len(held), generator=generator)[:MAX_WINDOWS]], new[~is_held], reference
        )

    def accuracy(self, encoder: Encoder, shrinkage: float) -> float:
        """Of prototypes on this encoder. A close call counts in part, which makes the figure steadier."""
        features, classes = encoder.features(self.reference.inputs), self.reference.classes
        prototypes = Prototypes.of(features, classes, torch.ones(len(classes))).shrunk(
            encoder.pooled, shrinkage
        )
        distances = Space(prototypes).distances(encoder.features(self.windows.inputs)).clamp(min=1e-6).log()
        own = self.windows.classes[:, None]
        margins = distances.scatter(1, own, torch.inf).amin(1) - distances.gather(1, own)[:, 0]
        return (SHARPNESS * margins).sigmoid().mean().item()

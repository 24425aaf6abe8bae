"""What sites share, and how it adds up: encoders are averaged, and prototypes meet by label."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from cila.labels import label_key
from cila_train.prototypes import Prototypes

Weights = dict[str, Tensor]
PAIRS = 20_000


@dataclass(frozen=True)
class Classes:
    """Prototypes under their labels, since each site numbers its classes in its own way."""

    labels: tuple[str, ...]
    prototypes: Prototypes

    @classmethod
    def of(cls, labels: Sequence[str], prototypes: Prototypes) -> Self:
        """Without the classes that have not come."""
        rows = prototypes.counts.nonzero().flatten()
        known = replace(prototypes, means=prototypes.means[rows], counts=prototypes.counts[rows])
        return cls(tuple(labels[row] for row in rows.tolist()), known)

    def after(self, labels: Sequence[str]) -> tuple[str, ...]:
        """`labels`, then those of these classes that are not among them."""
        keys = set(map(label_key, labels))
        return (*labels, *(label for label in self.labels if label_key(label) not in keys))

    def numbered(self, labels: Sequence[str]) -> Prototypes:
        """With a row for each of `labels`, which include these classes."""
        means, counts = self.prototypes.means, self.prototypes.counts
        rows = numbers(self.labels, labels)
        return replace(
            self.prototypes,
            means=means.new_zeros(len(labels), means.shape[1]).index_copy(0, rows, means),
            counts=counts.new_zeros(len(labels)).index_copy(0, rows, counts),
        )

    def __add__(self, other: Self) -> Self:
        """Both must be in one encoder's space."""
        labels = other.after(self.labels)
        return type(self)(labels, self.numbered(labels) + other.numbered(labels))


def numbers(labels: Sequence[str], among: Sequence[str]) -> Tensor:
    """Where each of `labels` is `among` the others; -1 where it is not."""
    places = {label_key(label): place for place, label in enumerate(among)}
    return torch.tensor([places.get(label_key(label), -1) for label in labels])


def anchors(labels: Sequence[str], dimensions: int) -> Tensor:
    """A direction for each label, which every site can work out for itself. Any two are nearly orthogonal."""
    digests = [hashlib.shake_128(label_key(label).encode()).digest(dimensions) for label in labels]
    return torch.tensor([list(digest) for digest in digests]) - 127.5


def learned(weights: Weights) -> list[str]:
    """The names of what training changes. The front end's calibration is the same at every site."""
    return [
        name for name, it in weights.items() if it.is_floating_point() and not name.startswith("frontend.")
    ]


def averaged(start: Weights, trained: Sequence[Weights], windows: Sequence[float]) -> Weights:
    """FedAvg (McMahan et al., 2017) of encoders that were each `trained` from `start`."""
    shares = torch.tensor(windows) / sum(windows)
    return start | {
        name: torch.stack([each[name] for each in trained], -1) @ shares for name in learned(start)
    }


def paired(before: Tensor, after: Tensor, classes: Tensor, pooled: int) -> Prototypes:
    """How two encoders' features of some windows go together. Only the last `pooled` differ."""
    return Prototypes.of(torch.cat([before, after[:, -pooled:]], 1), classes, torch.ones(len(classes)))


def carried(classes: Classes, pairs: Classes) -> Classes:
    """`classes` in another encoder's space, with no window at hand: pairs are drawn from `paired`'s sums."""
    generator, both = torch.Generator().manual_seed(0), pairs.prototypes
    spreads, axes = torch.linalg.eigh(both.covariance)
    noise = torch.randn(PAIRS, len(axes), generator=generator, dtype=axes.dtype) * spreads.clamp(min=0).sqrt()
    drawn = both.means[torch.arange(PAIRS) % len(both.means)] + noise @ axes.T
    features = classes.prototypes.means.shape[1]
    before, changed = drawn[:, :features], drawn[:, features:]
    after = torch.cat([before[:, : features - changed.shape[1]], changed], 1)
    return replace(classes, prototypes=classes.prototypes.carried(before, after))

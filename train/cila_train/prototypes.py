"""A class is the mean of its features, and all classes share one covariance."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

RIDGE = 0.1


@dataclass(frozen=True)
class Prototypes:
    """In float64. Row `c` of `means` is class `c`; a class that has not come yet has a count of 0."""

    means: Tensor  # (classes, features)
    counts: Tensor  # (classes,)
    covariance: Tensor  # (features, features)

    @classmethod
    def of(cls, features: Tensor, classes: Tensor, weights: Tensor) -> Self:
        """From `features` shaped (count, features), each row counting for `weights` windows."""
        features, weights = features.double(), weights.double()
        members = one_hot(classes) * weights[:, None]
        counts = members.sum(0)
        means = members.T @ features / counts.clamp(min=1e-12)[:, None]
        residuals = features - means[classes]
        return cls(means, counts, residuals.T * weights @ residuals / weights.sum())

    def __add__(self, other: Self) -> Self:
        """The prototypes of both sets of windows together."""
        size = max(len(self.counts), len(other.counts))
        ours, theirs = (pad(each.counts, (0, size - len(each.counts))) for each in (self, other))
        here, there = (pad(each.means, (0, 0, 0, size - len(each.means))) for each in (self, other))
        share, gap = theirs / (ours + theirs).clamp(min=1e-12), there - here
        scatter = (
            ours.sum() * self.covariance + theirs.sum() * other.covariance + gap.T * (ours * share) @ gap
        )
        counts = ours + theirs
        return type(self)(here + share[:, None] * gap, counts, scatter / counts.sum())

    def capped(self, max_count: int) -> Self:
        """With no class counting for more than `max_count` windows against those to come."""
        return replace(self, counts=self.counts.clamp(max=max_count))

    def refreshed(self, fresh: Self) -> Self:
        """With `fresh`, measured anew on some of the same windows, standing in for its share of them."""
        missing = len(self.counts) - len(fresh.counts)
        means, counts = pad(fresh.means, (0, 0, 0, missing)), pad(fresh.counts, (0, missing))
        counts = counts.minimum(self.counts)
        shares, overall = counts / self.counts.clamp(min=1e-12), counts.sum() / self.counts.sum()
        means, covariance = (
            self.means.lerp(means, shares[:, None]),
            self.covariance.lerp(fresh.covariance, overall),
        )
        return replace(self, means=means, covariance=covariance)

    def shrunk(self, learned: int, shrinkage: float) -> Self:
        """With less weight on the last `learned` features, which were fitted to these very windows.

        A share `shrinkage` of their variance between classes is added to their variance within one.
        """
        if not shrinkage:
            return self
        between = self.means[self.counts > 0, -learned:].T.cov(correction=0)
        covariance = self.covariance.clone()
        covariance[-learned:, -learned:] += shrinkage * (between + between.diag().diag()) / 2
        return replace(self, covariance=covariance)

    def carried(self, before: Tensor, after: Tensor) -> Self:
        """The same classes in another encoder's space, given both encoders' features of some windows.

        The map is a ridge regression pulled toward the identity, so features that did not change stay put.
        """
        before, change = before.double(), (after - before).double()
        centre, mean_change = before.mean(0), change.mean(0)
        before, change = before - centre, change - mean_change
        gram = before.T @ before
        ridge = RIDGE * (gram.diag() + len(before) * self.covariance.diag()) + 1e-30
        drift = torch.linalg.solve(gram + ridge.diag(), before.T @ change)
        unexplained = change - before @ drift
        matrix = torch.eye(len(drift)) + drift
        return type(self)(
            self.means + mean_change + (self.means - centre) @ drift,
            self.counts,
            matrix.T @ self.covariance @ matrix + unexplained.T @ unexplained / len(before),
        )

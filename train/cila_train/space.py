"""The small space in which a device only has to measure distances."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cila_train.prototypes import Prototypes

DIMENSIONS = 32
SPARE_DIMENSIONS = 8  # At least this many lie beyond the classes' discriminants.
SPREAD = 0.02  # The share of the differences between classes that a new wearer adds within one.
CORE = 30.0  # Inside this squared radius, `COMPRESSION` does little.
COMPRESSION = 0.375  # At 0.5 only a window's direction would count, and nothing could be far away.


class Fault(NamedTuple):
    """One way in which a sensor breaks."""

    features: Tensor  # (count, features)
    weight: float  # Of its direction, where every other has 1.


class Space(nn.Module):
    """Features to embeddings in which each class has a variance near 1.

    Its directions are those that tell the classes apart, one in which each of `faults` stands out,
    and those along which features vary most, which suit classes yet to come.
    """

    centre: Tensor  # (features,)
    projection: Tensor  # int8, (features, dimensions)
    projection_scale: Tensor  # (features, 1)
    radius: Tensor  # The classes' mean squared distance from the centre, plus `CORE`.
    core: Tensor
    compression: Tensor

    def __init__(self, prototypes: Prototypes, faults: Sequence[Fault] = ()) -> None:
        super().__init__()
        self.known = prototypes.counts > 0
        means = prototypes.means[self.known]
        centre = means.mean(0)
        means = means - centre
        whitening = _whitening(prototypes.covariance, means, centre, prototypes.counts.sum().item())
        faults = [Fault((features - centre) @ whitening, weight) for features, weight in faults]
        matrix = whitening @ _directions(means @ whitening, faults)

        step = matrix.abs().amax(1, keepdim=True).clamp(min=1e-30) / 127
        self.register_buffer("centre", centre.float())
        self.register_buffer("projection", (matrix / step).round().to(torch.int8))
        self.register_buffer("projection_scale", step.float())
        self.register_buffer("radius", ((means @ matrix).square().sum(1).mean() + CORE).float())
        self.register_buffer("core", torch.tensor(CORE))
        self.register_buffer("compression", torch.tensor(COMPRESSION))
        self.prototypes: Tensor = self(prototypes.means.float())

    def forward(self, features: Tensor) -> Tensor:
        """Distance from the centre is damped: a new wearer's windows often stop short of their class."""
        linear = (features - self.centre) @ (self.projection.float() * self.projection_scale)
        return linear * (self.radius / ((linear * linear).sum(1, keepdim=True) + self.core)).pow(
            self.compression
        )

    def distances(self, features: Tensor) -> Tensor:
        """Squared, shaped (count, classes); infinite to a class that has not come yet."""
        return torch.cdist(self(features), self.prototypes).square().masked_fill(~self.known, torch.inf)


def _whitening(covariance: Tensor, means: Tensor, centre: Tensor, windows: float) -> Tensor:
    """A square matrix that gives classes a variance near 1. Its first columns are where they vary most."""
    covariance = covariance + SPREAD * means.T @ means / len(means)
    # A feature that never varied is trusted only to the precision of its values.
    deviation = (covariance.diag() + 1e-10 * centre.square()).sqrt()
    scale = deviation.reciprocal().where(deviation > 1e-20, 0.0)
    spreads, axes = torch.linalg.eigh((covariance * scale * scale[:, None]).fill_diagonal_(1.0))
    shrinkage = 0.02 + 20 / (windows + 50)  # Toward the diagonal: far, while windows are few.
    whitening: Tensor = scale[:, None] * axes / spreads.lerp(torch.ones_like(spreads), shrinkage).sqrt()
    return whitening.flip(1)


def _directions(means: Tensor, faults: Sequence[Fault]) -> Tensor:
    """Orthogonal columns in whitened space, given the places of the classes and the faults there."""
    wanted = [discriminants := torch.linalg.svd(means, full_matrices=False).Vh[: len(means) - 1].T]
    for fault in faults:
        strays = fault.features - fault.features @ discriminants @ discriminants.T
        # The nearer that a window lies, the more it needs the direction.
        wanted.append((strays / strays.square().sum(1, keepdim=True).clamp(min=1)).mean(0)[:, None])
    dimensions = max(DIMENSIONS, 4 * math.ceil((len(means) - 1 + SPARE_DIMENSIONS) / 4))
    wanted.append(torch.eye(means.shape[1], dimensions))
    directions: Tensor = torch.linalg.qr(torch.cat(wanted, 1)[:, :dimensions]).Q
    for direction, fault in zip(directions.T[discriminants.shape[1] :], faults, strict=False):
        direction *= fault.weight
    return directions

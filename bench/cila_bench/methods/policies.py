"""Replay policies to compare with Cila's class-balanced one. Each ranks the windows; the lowest are kept."""

from collections.abc import Callable

import torch
from torch import Tensor

from cila_train.replay import Policy, Replay, class_balanced, rank_in_group

NEAR = 0.1  # Of the median squared distance between prototypes.


def uniform(replay: Replay, _: object) -> Tensor:
    return replay.keys


def device_balanced(replay: Replay, _: object) -> Tensor:
    """Each class gets an equal share of the buffer, and each of its sources an equal share of that."""
    classes, sources = replay.examples.classes.cpu(), replay.examples.sources.cpu()
    pairs = torch.stack([classes, sources]).unique(dim=1, return_inverse=True)[1]
    return rank_in_group(classes, rank_in_group(pairs, replay.keys) + replay.keys) + replay.keys


def hard_negative(replay: Replay, distances: Callable[[Tensor], Tensor]) -> Tensor:
    """Favours windows near another class. It is a weighted draw, or wrong labels would fill the buffer."""
    classes, found = replay.examples.classes.cpu(), distances(replay.examples.inputs)
    own = classes[:, None]
    margins = found.scatter(1, own, torch.inf).amin(1) - found.gather(1, own).flatten()
    return rank_in_group(classes, replay.keys * (1 + rank_in_group(classes, margins))) + replay.keys


def by_crowding(replay: Replay, prototypes: Tensor) -> Tensor:
    """A class gets less of the buffer the more prototypes lie near its own, whose windows serve it too."""
    distances = torch.cdist(prototypes, prototypes).square()
    crowding = (-distances / (NEAR * distances.median() + 1e-9)).exp().sum(1)
    return (class_balanced(replay, None) + 1) * crowding[replay.examples.classes.cpu()]


POLICIES: dict[str, Policy] = {
    "class-balanced": class_balanced,
    "uniform": uniform,
    "device-balanced": device_balanced,
    "hard-negative": hard_negative,
}

"""Renaming, merging and removing classes. None of it needs the recordings, and none trains."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

import torch
from torch.nn.functional import pad

from cila.class_edits import known_label
from cila.errors import InputError
from cila.labels import spelled
from cila.plausibility import Scale
from cila_export.calibrate import reclassed
from cila_export.state import State
from cila_train.prototypes import Prototypes
from cila_train.regions import Region

Value = TypeVar("Value")


def edited(state: State, old: str, new: str | None) -> State:
    """`state` with the class `old` renamed to `new`, merged into it if it exists, or with None removed."""
    old = known_label(state.labels, old)
    others = tuple(label for label in state.labels if label != old)
    if new is None and not others:
        raise InputError(f"'{old}' is the only class, and a model needs one; start a new state instead.")
    new = None if new is None else spelled(new, others)
    is_rename = new is not None and new not in others
    labels = tuple(str(new) if label == old else label for label in state.labels) if is_rename else others
    names = [new if label == old else label for label in state.labels]
    numbers = torch.tensor([-1 if name is None else labels.index(name) for name in names])

    learner = state.learner.copy()
    assert learner.prototypes
    learner.prototypes = _renumbered(learner.prototypes, numbers)
    if not learner.prototypes.counts.any():
        raise InputError(f"'{old}' is the only class that this site has taught, and a model needs one.")
    learner.remote = learner.remote and _renumbered(learner.remote, numbers)
    if replay := learner.replay:
        classes = numbers[replay.examples.classes]
        learner.replay = replace(replay, examples=replace(replay.examples, classes=classes))[classes >= 0]
    digests = _moved(state.notes.digests, old, new, bytes.__add__)
    state = replace(
        state,
        learner=learner,
        labels=labels,
        scales=_moved(state.scales, old, new, Scale.joined),
        regions=_moved(state.regions, old, new, Region.joined),
        notes=replace(state.notes, digests=digests),
    )
    return replace(state, exported=reclassed(state.export, learner, labels, numbers, state.regions))


def _renumbered(prototypes: Prototypes, numbers: torch.Tensor) -> Prototypes:
    """Class `c` becomes `numbers[c]`, or goes if that is -1. Classes that meet are pooled."""
    missing = len(numbers) - len(prototypes.counts)
    means, counts = pad(prototypes.means, (0, 0, 0, missing)), pad(prototypes.counts, (0, missing))
    kept = numbers >= 0
    if not counts[kept].any():
        return replace(prototypes, means=means[kept], counts=counts[kept])
    pooled = Prototypes.of(means[kept], numbers[kept], counts[kept])
    return replace(pooled, covariance=prototypes.covariance + pooled.covariance)


def _moved(
    by_label: Mapping[str, Value], old: str, new: str | None, join: Callable[[Value, Value], Value]
) -> dict[str, Value]:
    moved = dict(by_label)
    if old in moved:
        value = moved.pop(old)
        if new is not None:
            moved[new] = join(moved[new], value) if new in moved else value
    return moved

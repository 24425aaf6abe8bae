"""What the coordinator can tell of an update with no window to try it on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median

import torch
from torch import Tensor

from cila.errors import InputError
from cila.labels import label_key
from cila_export.sharing import OTHER_NETWORK
from cila_train.prototypes import Prototypes
from cila_train.sharing import Classes, Weights, learned

FARTHEST_MOVE = 10.0  # Of any one tensor in an increment, against its size.
WILD = 4.0  # Times what the median site sends.


def check_weights(weights: Weights, blank: Weights, start: Weights | None) -> None:
    """They must be shaped like `blank`, and within an increment's reach of `start`."""
    if _forms(weights) != _forms(blank):
        raise InputError(OTHER_NETWORK)
    if any(weights[name].min() < 0 for name in weights if name.endswith("running_var")):
        raise InputError("Its encoder has a negative variance.")
    if start and (move := max(_move(weights[name], start[name]) for name in learned(start))) > FARTHEST_MOVE:
        raise InputError(f"Its update is wild: a layer moved by {move:.0f} times its size.")


def check_prototypes(prototypes: Prototypes, features: int) -> None:
    covariance = prototypes.covariance
    if len(covariance) != features:
        raise InputError(OTHER_NETWORK)
    # The slack allows for rounding to float32. A negative variance on the diagonal still fails.
    slack = 1e-3 * covariance.diag().abs() + 1e-30
    if torch.linalg.cholesky_ex(covariance + slack.diag()).info:
        raise InputError("Its covariance has a negative variance.")


def strides(trained: Mapping[str, Weights], start: Weights) -> dict[str, float]:
    """How far each site's encoder has moved, against the median site's."""
    names = [name for name in learned(start) if "running" not in name]
    moves = {
        site: torch.cat([(weights[name] - start[name]).flatten() for name in names]).norm()[None]
        for site, weights in trained.items()
    }
    return _against_median(moves)


def sizes(prototypes: Mapping[str, Prototypes]) -> dict[str, float]:
    """How large each site's features are, against the median site's. Other classes change that little."""
    return _against_median(
        {site: (it.means.square().amax(0) + it.covariance.diag()).sqrt() for site, it in prototypes.items()}
    )


def suspects(classes: Mapping[str, Classes]) -> list[str]:
    """The sites, beginning with those whose idea of some class lies farthest from the other holders'."""
    if not classes:
        return []
    holders: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for site, own in classes.items():
        for label, mean in zip(own.labels, own.prototypes.means, strict=True):
            holders[label_key(label)][site] = mean
    variance = torch.stack([it.prototypes.covariance.diag() for it in classes.values()]).mean(0) + 1e-30
    gaps = dict.fromkeys(classes, 0.0)
    for means in holders.values():
        centre = torch.stack(list(means.values())).mean(0)
        for site, mean in means.items():
            gaps[site] = max(gaps[site], float(((mean - centre).square() / variance).mean()))
    return sorted(gaps, key=gaps.__getitem__, reverse=True)


def tamed(values: Sequence[float]) -> list[float]:
    """With none far above the median, so that no one site sets a weight or a range."""
    return [min(value, WILD * median(values)) for value in values]


def _against_median(vectors: Mapping[str, Tensor]) -> dict[str, float]:
    if not vectors:
        return {}
    stacked = torch.stack(list(vectors.values())) + 1e-12
    return dict(zip(vectors, (stacked / stacked.median(0).values).median(1).values.tolist(), strict=True))


def _move(after: Tensor, before: Tensor) -> float:
    return float((after - before).square().mean().sqrt() / (before.square().mean().sqrt() + 0.1))


def _forms(weights: Weights) -> dict[str, object]:
    return {name: (each.shape, each.dtype) for name, each in weights.items()}

"""Checks on the sites' updates that need no windows, since the coordinator has none."""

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

MAX_LAYER_CHANGE = 10.0  # How far one increment may move a tensor, as a multiple of the tensor's size.
OUTLIER_RATIO = 4.0  # A value of more than this many times the median site's is an outlier.


def check_weights(weights: Weights, template: Weights, start: Weights | None) -> None:
    """Refuse weights that are not shaped like `template`, or are implausibly far from `start`."""
    if _shapes(weights) != _shapes(template):
        raise InputError(OTHER_NETWORK)
    if any(weights[name].min() < 0 for name in weights if name.endswith("running_var")):
        raise InputError("Its encoder has a negative variance.")
    change = max(_relative_change(name, weights, start) for name in learned(start)) if start else 0
    if change > MAX_LAYER_CHANGE:
        raise InputError(f"Its update is an outlier: a layer changed by {change:.0f} times its size.")


def check_prototypes(prototypes: Prototypes, features: int) -> None:
    covariance = prototypes.covariance
    if len(covariance) != features:
        raise InputError(OTHER_NETWORK)
    # The slack allows for rounding to float32. A negative variance on the diagonal still fails.
    slack = 1e-3 * covariance.diag().abs() + 1e-30
    if torch.linalg.cholesky_ex(covariance + slack.diag()).info:
        raise InputError("Its covariance has a negative variance.")


def update_norms(trained: Mapping[str, Weights], start: Weights) -> dict[str, float]:
    """The norm of each site's update, as a multiple of the median site's."""
    names = [name for name in learned(start) if "running" not in name]
    norms = {
        site: torch.cat([(weights[name] - start[name]).flatten() for name in names]).norm()[None]
        for site, weights in trained.items()
    }
    return _ratios_to_median(norms)


def feature_sizes(prototypes: Mapping[str, Prototypes]) -> dict[str, float]:
    """The size of each site's features, as a multiple of the median site's. Classes barely affect it."""
    return _ratios_to_median(
        {site: (it.means.square().amax(0) + it.covariance.diag()).sqrt() for site, it in prototypes.items()}
    )


def most_deviant_first(classes: Mapping[str, Classes]) -> list[str]:
    """The sites, ordered by how far one of their prototypes is from that class's mean, farthest first."""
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


def clipped(values: Sequence[float]) -> list[float]:
    """The values with outliers clipped, so that no single site decides a weight or a range."""
    return [min(value, OUTLIER_RATIO * median(values)) for value in values]


def _ratios_to_median(vectors: Mapping[str, Tensor]) -> dict[str, float]:
    if not vectors:
        return {}
    stacked = torch.stack(list(vectors.values())) + 1e-12
    return dict(zip(vectors, (stacked / stacked.median(0).values).median(1).values.tolist(), strict=True))


def _relative_change(name: str, weights: Weights, start: Weights) -> float:
    after, before = weights[name], start[name]
    if name.endswith("running_var"):  # It grows with the square of the weights, and a deviation does not.
        after, before = after.sqrt(), before.sqrt()
    return float((after - before).square().mean().sqrt() / (before.square().mean().sqrt() + 0.1))


def _shapes(weights: Weights) -> dict[str, object]:
    return {name: (each.shape, each.dtype) for name, each in weights.items()}

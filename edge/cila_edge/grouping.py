"""Which unfamiliar segments are alike, by the test with which a device decides that a window is normal."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cila.centres import PRIOR_WINDOWS, distances_to
from cila.messages import Unfamiliar
from cila_edge.store.models import Scale

_TOLERANCE = 1.45  # Times the threshold of a device's normal, since each segment is one brief bout.
_LEAST_SPREAD = 1e-6  # A stuck sensor has none at all.


def alike(segments: Sequence[Unfamiliar], scale: Scale | None) -> list[list[int]]:
    """The segments' indices in groups. One that has no usable signature is a group of its own.

    A segment joins a group only if it is like every member, since one label will name them all.
    """
    usable = [i for i, segment in enumerate(segments) if scale and _is_usable(segment, scale)]
    alone = [[i] for i in sorted(set(range(len(segments))) - set(usable))]
    if scale is None or not usable:
        return alone
    ratios = _ratios([segments[i] for i in usable], scale)
    threshold = _TOLERANCE * scale.device_threshold
    groups: dict[int, list[int]] = {}  # By the row of `ratios` that holds the worst over the group's members.
    for row, index in enumerate(usable):
        firsts = list(groups)
        if firsts and ratios[best := firsts[ratios[firsts, row].argmin()], row] < threshold:
            groups[best].append(index)
            ratios[best] = np.maximum(ratios[best], ratios[row])
        else:
            groups[row] = [index]
    return alone + list(groups.values())


def _ratios(segments: Sequence[Unfamiliar], scale: Scale) -> NDArray[np.float64]:
    """For each pair, how many of one's radii the other's windows lie from it; the larger way round."""
    means = np.array([np.frombuffer(segment.signature, "<f4") for segment in segments])
    counts, spreads = np.array([(segment.windows, segment.spread) for segment in segments], float).T
    # As in `Centres.radii`. But these are unrelated signals, and the liveliest would set a mean.
    usual = max(float(np.median(spreads * counts / np.maximum(counts - 1, 1))), _LEAST_SPREAD)
    radii = np.sqrt(usual * (spreads * counts + PRIOR_WINDOWS * usual) / (counts + PRIOR_WINDOWS - 1))
    ratios = (distances_to(means, means, scale.deviations) + spreads[:, None]) / radii
    return np.asarray(np.maximum(ratios, ratios.T))


def _is_usable(segment: Unfamiliar, scale: Scale) -> bool:
    return (
        len(segment.signature) == len(scale.packed_deviations)
        and segment.windows > 0
        and 0 <= segment.spread < 1e12
        and bool(np.isfinite(np.frombuffer(segment.signature, "<f4")).all())
    )

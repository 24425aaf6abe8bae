"""Which unfamiliar segments are alike, by the test with which a device decides that a window is normal."""

from collections.abc import Sequence

import numpy as np

from cila.centres import Centres, distances_to
from cila.messages import Unfamiliar
from cila_edge.store.models import Scale


def alike(segments: Sequence[Unfamiliar], scale: Scale | None) -> list[list[int]]:
    """The segments' indices in groups. One that has no usable signature is a group of its own.

    Each segment joins the nearest group whose first segment would find its windows normal, or starts one.
    Comparing with the first alone keeps a chain of small differences from joining unlike segments.
    """
    usable = [i for i, segment in enumerate(segments) if scale and _is_usable(segment, scale)]
    groups = [[i] for i in sorted(set(range(len(segments))) - set(usable))]
    if scale is None or not usable:
        return groups
    deviations = scale.deviations
    means = np.array([np.frombuffer(segments[i].signature, "<f4") for i in usable])
    counts = [float(segments[i].windows) for i in usable]
    spreads = np.array([segments[i].spread for i in usable])
    radii = Centres(deviations, len(usable), means, counts, (spreads * counts).tolist()).radii
    members: dict[int, list[int]] = {}
    for row, index in enumerate(usable):
        firsts = list(members)
        if firsts:
            gaps = distances_to(means[row : row + 1], means[firsts], deviations)[0]
            # Its windows lie at its mean's distance plus their own spread. The tighter of the two decides.
            ratios = np.maximum((gaps + spreads[row]) / radii[firsts], (gaps + spreads[firsts]) / radii[row])
            if ratios.min() < scale.device_threshold:
                members[firsts[int(ratios.argmin())]].append(index)
                continue
        members[row] = [index]
    return groups + list(members.values())


def _is_usable(segment: Unfamiliar, scale: Scale) -> bool:
    return (
        len(segment.signature) == len(scale.packed_deviations)
        and segment.windows > 0
        and 0 <= segment.spread < 1e12
        and bool(np.isfinite(np.frombuffer(segment.signature, "<f4")).all())
    )

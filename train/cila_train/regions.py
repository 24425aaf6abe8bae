"""Where each class's windows lie among the fixed statistics, and how far from there one is unknown.

A class has its own centres, deviations and threshold, so learning one class never widens another.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cila.centres import Centres, distances_to
from cila.signal import Floats
from cila_train.encoder import batches
from cila_train.prototypes import Prototypes
from cila_train.signals.base import Frontend
from cila_train.views import Views

# With more classes than this, the embedding finds new activities as well as regions do, in far less room.
MAX_REGIONS = 8
MAX_WINDOWS = 400  # Of one class in one increment.
BLOCK_WINDOWS = 8  # Windows overlap, so they are held out in blocks: every fourth one.
HELD_OUT_QUANTILE = 0.99
FEW_WINDOWS = 10
MODE_WINDOWS = 16  # A mode is looked for in no fewer.
GROUPS = 32  # Into which an increment's windows are sorted, before those merge into centres.
BETWEEN_MODES = 0.05  # The share of a statistic's whole variance that is allowed within a mode too.


@dataclass(frozen=True)
class Tolerance:
    """How much a kind of signal may change and still count as the same."""

    centres: int  # For each class.
    with_views: bool  # Whether the training views count, beside the windows as they were recorded.
    margin: float  # From the held-out windows' scores to the threshold, since later days vary more.
    device_threshold: float  # The same for a device's own centres, in their radii.


# A machine repeats itself closely, and views at another pace or tilt would hide its faults.
MACHINES = Tolerance(centres=8, with_views=False, margin=2.5, device_threshold=3.5)
PEOPLE = Tolerance(centres=4, with_views=True, margin=1.5, device_threshold=2.0)


def tolerance_of(kind: str) -> Tolerance:
    return MACHINES if kind == "vibration" else PEOPLE


@dataclass(frozen=True)
class Region:
    centres: Centres
    threshold: float  # In radii.

    @classmethod
    def learned(
        cls,
        before: Self | None,
        windows: Tensor,
        frontend: Frontend,
        views: Views,
        tolerance: Tolerance,
    ) -> Self:
        """The region of a class, with more of its `windows` in the order that they were recorded."""
        generator = torch.Generator().manual_seed(len(windows))
        windows = windows[torch.linspace(0, len(windows) - 1, min(len(windows), MAX_WINDOWS)).long()]
        copies = -(-MAX_WINDOWS // 4 // len(windows))  # Few windows need several views each.
        plain = _statistics(frontend, windows)
        changed = _statistics(frontend, views(windows.repeat(copies, 1, 1), generator))
        seen = np.concatenate([plain, changed]) if tolerance.with_views else plain
        # The views always count a little, for statistics that happened not to vary in so few windows.
        variances = _variances_within_modes(seen, tolerance.centres) + changed.var(0) / len(plain) ** 2
        deviations = _deviations(variances, plain.mean(0))

        is_held = np.arange(len(seen)) % len(plain) // min(BLOCK_WINDOWS, max(1, len(plain) // 4)) % 4 == 3
        centres = _rescaled(before.centres, deviations, len(seen)) if before else None
        centres = centres or Centres(deviations, tolerance.centres)
        past = sum(centres.counts)
        _learn(centres, seen[~is_held])
        held_out = np.quantile(centres.scores(seen[is_held]), HELD_OUT_QUANTILE) if is_held.any() else 1.0
        _learn(centres, seen[is_held])
        threshold = tolerance.margin * max(float(held_out), 1.0) * (1 + FEW_WINDOWS / (past + len(plain)))
        if before:
            threshold = (past * before.threshold + len(seen) * threshold) / (past + len(seen))
        return cls(centres, threshold)

    def joined(self, other: Self) -> Self:
        """The region of two classes that are merged into one."""
        both = self.centres, other.centres
        counts = [sum(each.counts) for each in both]
        centres = _rescaled(self.centres, other.centres.deviations, counts[1])
        centres.absorb(_rescaled(other.centres, self.centres.deviations, counts[0]))
        return type(self)(centres, float(np.average([self.threshold, other.threshold], weights=counts)))


def usual_deviations(
    regions: Collection[Region], prototypes: Prototypes, learned: int, tolerance: Tolerance
) -> Floats:
    """How much each statistic varies within a class. A device measures its own centres in these units."""
    if regions and not tolerance.with_views:  # The prototypes' covariance includes the views.
        return np.asarray(np.exp(np.log([each.centres.deviations for each in regions]).mean(0)))
    variances, means = prototypes.covariance.diag()[:-learned], prototypes.means[:, :-learned]
    return _deviations(variances.numpy(), means.abs().amax(0).numpy())


def _variances_within_modes(statistics: Floats, modes: int) -> Floats:
    """A statistic that differs between a machine's speeds may still be precise at each of them."""
    overall = statistics.var(0)
    centres = Centres(
        _deviations(overall, statistics.mean(0)), min(modes, 1 + len(statistics) // MODE_WINDOWS)
    )
    _learn(centres, statistics)
    nearest = distances_to(statistics, centres.means, centres.deviations).argmin(1)
    return np.asarray(np.square(statistics - centres.means[nearest]).mean(0) + BETWEEN_MODES * overall)


def _learn(centres: Centres, statistics: Floats) -> None:
    """Windows join in small groups, which is many times quicker than one by one."""
    for group in _groups(statistics, centres.deviations):
        centres.absorb(Centres.around(group, centres.deviations))


def _groups(statistics: Floats, deviations: Floats) -> list[Floats]:
    """Windows that are alike, around seeds that are spread as in k-means++, so that a rare mode gets one."""
    if not len(statistics := statistics[np.isfinite(statistics).all(1)]):
        return []
    random = np.random.default_rng(len(statistics))
    scaled = np.divide(statistics - statistics[0], deviations, dtype=float)
    lengths = np.vecdot(scaled, scaled)
    owners, gaps = np.zeros(len(scaled), int), lengths.copy()  # The first window is the first seed.
    for number in range(1, GROUPS):
        if not gaps.any():
            break
        seed = random.choice(len(gaps), p=gaps / gaps.sum())
        from_seed = np.maximum(lengths - 2 * (scaled @ scaled[seed]) + lengths[seed], 0)
        owners[from_seed < gaps], gaps = number, np.minimum(from_seed, gaps)
    return [statistics[owners == number] for number in np.unique(owners)]


def _deviations(variances: Floats, sizes: Floats) -> Floats:
    """A statistic that never varied is trusted only to the precision of its values."""
    return np.asarray(np.sqrt(variances + np.square(1e-5 * sizes) + 1e-24), np.float32)


def region_tensors(regions: Mapping[str, Region], labels: Sequence[str]) -> dict[str, Tensor]:
    """For a checkpoint. Each class's rows are its deviations and then its centres."""
    found = {}
    for number, label in enumerate(labels):
        if region := regions.get(label):
            centres = region.centres
            found[f"region{number}.rows"] = torch.tensor(np.vstack([centres.deviations, centres.means]))
            found[f"region{number}.sums"] = torch.tensor(
                [centres.counts, centres.scatters], dtype=torch.float64
            )
            found[f"region{number}.threshold"] = torch.tensor(region.threshold, dtype=torch.float64)
    return found


def restored_regions(
    saved: Mapping[str, Tensor], labels: Sequence[str], tolerance: Tolerance
) -> dict[str, Region]:
    found = {}
    for number, label in enumerate(labels):
        if (rows := saved.get(f"region{number}.rows")) is not None:
            counts, scatters = saved[f"region{number}.sums"].tolist()
            centres = Centres(rows[0].numpy(), tolerance.centres, rows[1:].numpy(), counts, scatters)
            found[label] = Region(centres, saved[f"region{number}.threshold"].item())
    return found


@torch.no_grad()
def _statistics(frontend: Frontend, windows: Tensor) -> Floats:
    return torch.cat(
        [frontend.statistics(frontend.framing.applied(batch)) for batch in batches(windows)]
    ).numpy()


def _rescaled(centres: Centres, deviations: Floats, count: float) -> Centres:
    """A copy whose deviations also allow for `count` more windows with these `deviations`."""
    centres, past = centres.copy(), np.square(centres.deviations)
    pooled = past + (np.square(deviations) - past) * np.float32(count / (count + sum(centres.counts)))
    centres.deviations = np.sqrt(pooled)
    centres.scatters = [each * float(np.mean(past / pooled)) for each in centres.scatters]
    return centres

"""What has been seen, as a few centres with a radius each. The firmware repeats this in C.

It works on the front end's fixed statistics, which no training changes, so what it holds outlives every
release. A distance is the mean over those statistics of the squared difference, in units of `deviations`.
A model keeps one set of centres for each class, and a device one for all that is normal there.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cila.signal import Floats

RUN_WINDOWS = 4  # So many windows in a row start a centre together, or stray ones would take them all...
RUN_RATIO = 4.0  # ...unless one lies this many usual distances from the others.
LONE_WINDOWS = 3  # If so many come and none joins another, the next one joins however far it lies.
MERGE_COUNT = 32.0  # In choosing what to merge, no centre counts for more, so old ones still make room.
PRIOR_DISTANCE = 0.5  # Counts as one window's distance, until more have come.
PRIOR_WINDOWS = 3.0  # A centre's own spread is blended with so many windows of the usual one.
# Several centres fit a few windows too closely, so their radii allow for so many more at a whole deviation.
CAUTION_WINDOWS = 20.0
MAX_ANOMALY = 1e6


@dataclass
class Centres:
    """Online clustering in bounded memory: when it is full, the two most alike centres merge (Ward, 1963)."""

    deviations: Floats  # (statistics,)
    capacity: int
    means: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))  # (centres, statistics)
    counts: list[float] = field(default_factory=list)
    scatters: list[float] = field(default_factory=list)  # The summed distances of each centre's windows.

    @classmethod
    def around(cls, statistics: Floats, deviations: Floats) -> Self:
        """One centre for all these windows."""
        mean = statistics.mean(0, keepdims=True)
        return cls(deviations, 1, mean, [len(statistics)], [distances_to(statistics, mean, deviations).sum()])

    def copy(self) -> Self:
        return type(self)(self.deviations, self.capacity, self.means.copy(), [*self.counts], [*self.scatters])

    def usual_distance(self, prior: float = PRIOR_DISTANCE, prior_count: float = 1) -> float:
        """From a window to its centre, over all centres and `prior_count` more windows at `prior`."""
        degrees_of_freedom = sum(self.counts) - len(self.counts) + prior_count
        return (sum(self.scatters) + prior * prior_count) / degrees_of_freedom

    @property
    def radii(self) -> NDArray[np.float64]:
        """The distance to expect from each centre, halfway in ratio between its own and the usual one."""
        usual = self.usual_distance()
        if self.capacity > 1:
            usual = max(usual, self.usual_distance(1, CAUTION_WINDOWS))
        own = np.add(self.scatters, PRIOR_WINDOWS * usual) / np.add(self.counts, PRIOR_WINDOWS - 1)
        return np.asarray(np.sqrt(own * usual))

    def scores(self, statistics: Floats) -> NDArray[np.float64]:
        """For each window, the least ratio of its distance from a centre to that centre's radius."""
        return np.asarray((distances_to(statistics, self.means, self.deviations) / self.radii).min(1))

    def learn(self, statistics: Floats, *, continues: bool = False) -> None:
        """Take in one window. It `continues` the one before if it follows on from it in time."""
        if not np.isfinite(statistics).all():
            return
        joins = continues and bool(self.counts) and self.counts[-1] < RUN_WINDOWS
        if joins and not self._prior_is_too_small:
            gap = distances_to(statistics[None], self.means[-1:], self.deviations).item()
            joins = gap < RUN_RATIO * self.usual_distance()
        if not joins and len(self.counts) == self.capacity > 1:
            self._merge(*self._cheapest_pair())
        self.means = np.vstack([self.means.reshape(-1, len(statistics)), statistics])
        self.counts.append(1)
        self.scatters.append(0.0)
        if joins or len(self.counts) > self.capacity:
            self._merge(len(self.counts) - 2, len(self.counts) - 1)

    @property
    def _prior_is_too_small(self) -> bool:
        """Only windows that join measure the usual distance, so a guess that lets none join would stay."""
        return len(self.counts) >= LONE_WINDOWS and max(self.counts) == 1

    def absorb(self, other: Self) -> None:
        """Take in another's centres, whose scatters must be in the same deviations."""
        self.means = np.vstack([self.means.reshape(-1, len(self.deviations)), other.means])
        self.counts, self.scatters = self.counts + other.counts, self.scatters + other.scatters
        while len(self.counts) > self.capacity:
            self._merge(*self._cheapest_pair())

    def _cheapest_pair(self) -> list[int]:
        weights = np.minimum(self.counts, MERGE_COUNT)
        costs = distances_to(self.means, self.means, self.deviations) / (1 / weights[:, None] + 1 / weights)
        np.fill_diagonal(costs, np.inf)
        return sorted(divmod(int(costs.argmin()), len(costs)))

    def _merge(self, kept: int, gone: int) -> None:
        gap = self.means[gone] - self.means[kept]
        share = self.counts[gone] / (self.counts[kept] + self.counts[gone])
        between = float(np.mean(np.square(gap / self.deviations, dtype=float))) * self.counts[kept] * share
        self.means[kept] += share * gap
        self.means = np.delete(self.means, gone, 0)
        self.counts[kept] += self.counts.pop(gone)
        self.scatters[kept] += self.scatters.pop(gone) + between


def distances_to(statistics: Floats, means: Floats, deviations: Floats) -> NDArray[np.float64]:
    """From each of `statistics` to each of `means`, shaped (windows, centres)."""
    ours, theirs = (np.divide(each - means[0], deviations, dtype=float) for each in (statistics, means))
    squares = np.vecdot(ours, ours)[:, None] - 2 * ours @ theirs.T + np.vecdot(theirs, theirs)
    return np.asarray(np.maximum(squares, 0) / len(deviations))

"""Whether a device's embeddings have moved, from the statistics in its heartbeats.

Each block is compared with the same device's earlier blocks of the same class, so a change of
activity is not drift. Embeddings are whitened, which lets one set of constants serve any signal.
"""

import math
from collections import deque
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from cila.messages import Statistics

_MEMORY_BLOCKS = 100
_RECENT_BLOCKS = 12
_MOST_CLASSES = 256
_LEAST_DISTANCE = 0.25  # Or a sensor at rest would make any later movement look vast.
# Logarithms of what is no drift: the growth of a class's distance, and its mean's shift over that distance.
_STEADY_DISTANCE, _STEADY_SHIFT = 0.15, -2.2


@dataclass
class _Cusum:
    """Page's cumulative sum. Each excess is capped, so that no single block raises an alarm."""

    cap: float
    threshold: float
    total: float = 0.0

    def add(self, excess: float, repeats: int) -> None:
        self.total = max(0.0, self.total + min(excess, self.cap) / math.sqrt(repeats))


@dataclass
class _Class:
    mean: NDArray[np.float64]
    distance: float
    blocks: int = 1


class DriftDetector:
    """Watches two things, each the logarithm of a squared length for each dimension.

    Windows lie *further* from the fleet's prototypes after a change of gain or orientation.
    A class's mean *shifts* from the device's own past after those, and after a change of wearer.

    Drift moves every class, while one odd bout moves only its own. So the more of the recent
    blocks share a block's class, the less it counts, and the further it must have shifted.
    """

    def __init__(self) -> None:
        self._further = _Cusum(cap=0.7, threshold=1.9)
        self._shifted = _Cusum(cap=1.2, threshold=5.2)
        self._usual_distance = 0.0
        self._usual_shift, self._shifts = 0.0, 5
        self._space: tuple[str, int] | None = None
        self._classes: dict[str, _Class] = {}
        self._recent: deque[str] = deque(maxlen=_RECENT_BLOCKS)

    def see(self, block: Statistics) -> float:
        """The level after `block`. At 1 or more it is an alarm, and what follows is the new normal."""
        if not block.mean:
            return 0.0
        mean = np.clip(block.mean, -1e6, 1e6)
        if self._space != (block.encoder_id, len(mean)) or len(self._classes) > _MOST_CLASSES:
            self._space, self._classes = (block.encoder_id, len(mean)), {}
        distance = math.log(max(block.distance / len(mean), _LEAST_DISTANCE))
        repeats = 1 + self._recent.count(block.label)
        self._recent.append(block.label)
        if past := self._classes.get(block.label):
            outwards = distance - past.distance
            moved = float(np.mean((mean - past.mean) ** 2)) / (1 + 1 / past.blocks)
            shift = math.log(moved / repeats + 1e-9) - past.distance
            self._shifted.add(self._unusual(shift - _STEADY_SHIFT), repeats)
            past.blocks = min(past.blocks + 1, _MEMORY_BLOCKS)
            past.mean += (mean - past.mean) / past.blocks
            past.distance += outwards / past.blocks
        else:  # The other classes must do for its past.
            others = [other.distance for other in self._classes.values()]
            outwards = distance - fmean([self._usual_distance] * 3 + others)
            self._classes[block.label] = _Class(mean, distance)
        self._further.add(outwards - _STEADY_DISTANCE, repeats)
        level = max(each.total / each.threshold for each in (self._further, self._shifted))
        if level >= 1:
            self._further.total = self._shifted.total = 0.0
            self._usual_distance, self._classes = max(0.0, distance), {}
        return level

    def _unusual(self, shift: float) -> float:
        """More is allowed a device whose bouts are brief, and less one that stays in a single class."""
        allowed = min(max(0.0, self._usual_shift + 0.2), self._usual_shift + 1.3)
        self._shifts = min(self._shifts + 1, _MEMORY_BLOCKS)
        self._usual_shift += (min(max(shift, -3), 1.5) - self._usual_shift) / self._shifts
        return shift - allowed

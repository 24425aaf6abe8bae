"""Whether a device's signal has drifted, from the blocks of statistics in its heartbeats.

Each block is compared with the same device's earlier blocks of the same class, so a change of activity
is not drift. The comparison rests on the fixed statistics that anomalies use, so it outlives a release.
Evidence is the logarithm of a ratio to what is usual on this device. docs/benchmarks/drift.md measures it.
"""

import math
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from cila.centres import MAX_ANOMALY
from cila.messages import Statistics
from cila.signal import Floats

MAX_CLASSES = 64  # Beyond that, the class that was seen longest ago is forgotten.
MEMORY_BLOCKS = 100  # The most that the past counts for in a mean.
RECENT_BLOCKS = 12
ALARM_LEVEL = 2.0  # An alarm starts here, and ends once blocks like the earlier ones bring it down to 1.
_CLEARING_BLOCKS = 3  # That takes more than so many.
_CLEARING_SLACK, _CLEARING_WEIGHT = 1.0, 4.0
_LONG_RUN = RECENT_BLOCKS // 2
_OUTLIER_EVIDENCE = 3.0
_REPEAT_DISCOUNT = 0.75
_LEAST_DISTANCE, _LEAST_SPREAD = 0.25, 0.01  # Or a sensor at rest would make any movement look vast.
_STATISTIC_SCALE = 16.0  # Brings the furthest statistic's usual shift near that of an embedding.
# What a device starts from, and how many blocks of its own that counts for.
_PRIOR_SHIFT, _PRIOR_SHIFT_BLOCKS, _PRIOR_DISTANCE_CLASSES = -2.57, 30.0, 3
_NO_DEVIATIONS = np.empty(0, np.float32)


class _Cusum(NamedTuple):
    """Page's cumulative sum, as a share of its threshold."""

    slack: float
    threshold: float

    def added(self, total: float, evidence: float, repeats: int) -> float:
        """Evidence is capped, so that no single block raises an alarm."""
        return max(0.0, total + min(evidence - self.slack, 1.0) / math.sqrt(repeats) / self.threshold)


_SHIFTED, _FURTHER = _Cusum(slack=0.42, threshold=5.5), _Cusum(slack=0.19, threshold=2.2)


class _Centre(Struct, frozen=True, array_like=True):
    """The running mean of some blocks' vectors, as little-endian float32."""

    data: bytes = b""
    blocks: int = 0

    def fits(self, vector: Floats) -> bool:
        return 0 < vector.nbytes == len(self.data)

    def squared_gaps(self, vector: Floats) -> NDArray[np.float64]:
        """Reduced by the share that is only the error of a mean of few blocks."""
        gaps = vector - np.frombuffer(self.data, "<f4")
        return np.asarray(np.square(gaps, dtype=float) / (1 + 1 / self.blocks))

    def including(self, vector: Floats) -> Self:
        if not self.fits(vector):
            return type(self)(vector.astype("<f4").tobytes(), 1)
        mean, blocks = np.frombuffer(self.data, "<f4"), min(self.blocks + 1, MEMORY_BLOCKS)
        return type(self)((mean + (vector - mean) / blocks).astype("<f4").tobytes(), blocks)


class _Block(NamedTuple):
    label: str
    encoder_id: str
    signature: Floats  # Empty from an older runner or snapshot.
    spread: float
    embedding: Floats
    distance: float  # The logarithm of the squared distance to the prototype, for each dimension.

    @classmethod
    def of(cls, block: Statistics, deviations: Floats) -> Self:
        fits = len(block.signature) == 4 * len(deviations)
        signature = np.frombuffer(block.signature if fits else b"", "<f4")
        return cls(
            block.label,
            block.encoder_id,
            signature if (np.abs(signature) < 1e30).all() else signature[:0],
            max(block.spread, _LEAST_SPREAD),
            np.clip(block.mean, -MAX_ANOMALY, MAX_ANOMALY).astype(np.float32),
            math.log(min(max(block.distance / len(block.mean), _LEAST_DISTANCE), MAX_ANOMALY)),
        )


class _Class(Struct, frozen=True, array_like=True):
    """One class's past on one device. Only `signature` can be compared under another encoder."""

    encoder_id: str = ""
    signature: _Centre = _Centre()
    embedding: _Centre = _Centre()
    distance: float = 0.0

    def shift(self, block: _Block, deviations: Floats) -> float | None:
        """How far `block` lies from this past. A class that fits its prototype loosely is allowed more."""
        shifts = []
        if self.signature.fits(block.signature):  # Drift moves a few statistics far, which a mean would hide.
            furthest = np.max(
                self.signature.squared_gaps(block.signature) / np.square(deviations, dtype=float)
            )
            shifts.append(furthest / math.sqrt(block.spread) / _STATISTIC_SCALE)
        if self.shares_encoder(block):
            shifts.append(self.embedding.squared_gaps(block.embedding).mean())
        return fmean(math.log(each + 1e-3) for each in shifts) - self.distance if shifts else None

    def shares_encoder(self, block: _Block) -> bool:
        return self.encoder_id == block.encoder_id and self.embedding.fits(block.embedding)

    def including(self, block: _Block) -> Self:
        signature = self.signature.including(block.signature) if len(block.signature) else self.signature
        embedding = (self.embedding if self.shares_encoder(block) else _Centre()).including(block.embedding)
        distance = self.distance + (block.distance - self.distance) / embedding.blocks
        return type(self)(block.encoder_id, signature, embedding, distance)


class _Reference(Struct, frozen=True):
    """What is usual on one device."""

    classes: dict[str, _Class] = {}
    prior_distance: float = 0.0  # Embeddings are whitened, so the fleet's own is 0.
    shift: float = _PRIOR_SHIFT
    shift_blocks: float = _PRIOR_SHIFT_BLOCKS

    def evidence(self, block: _Block, deviations: Floats) -> tuple[float | None, float | None]:
        """How much more `block` has shifted, and how much further it lies, than usual. None is no telling."""
        if past := self.classes.get(block.label):
            shift = past.shift(block, deviations)
            further = block.distance - past.distance if past.shares_encoder(block) else None
            return None if shift is None else shift - self.shift, further
        others = [each.distance for each in self.classes.values()]  # They must do for its past.
        return None, block.distance - fmean(others + [self.prior_distance] * _PRIOR_DISTANCE_CLASSES)

    def including(self, block: _Block, shifted: float | None, repeats: int) -> Self:
        classes = dict(self.classes)
        classes[block.label] = classes.pop(block.label, _Class()).including(block)
        if len(classes) > MAX_CLASSES:
            del classes[next(iter(classes))]
        if shifted is None or repeats > _LONG_RUN:  # Hours in one class say nothing of how classes recur.
            return replace(self, classes=classes)
        weight = 1 / math.sqrt(repeats)
        blocks = min(self.shift_blocks + weight, MEMORY_BLOCKS)
        shift = self.shift + _clipped(shifted, _OUTLIER_EVIDENCE) * weight / blocks
        return replace(self, classes=classes, shift=shift, shift_blocks=blocks)


class DriftDetector(Struct):
    """One device's drift. It can be stored with msgspec, and its size is bounded.

    A class *shifts* from the device's own past after a change of wearer, orientation or gain. After the
    last two, windows also lie *further* from the fleet's prototypes. During an alarm nothing is learned,
    so it lasts until the signal is as it was, or until `accept`.
    """

    level: float = 0.0
    _shifted: float = 0.0
    _further: float = 0.0
    _reference: _Reference = _Reference()
    _trusted: _Reference = _Reference()  # The reference as it was when there was last no sign of drift.
    _recent: list[tuple[str, float]] = []  # The latest blocks' labels and distances.
    _changed: list[str] = []  # The latest classes that added to the level.
    _encoder_id: str = ""  # Of the last block before an alarm.

    def see(self, block: Statistics, deviations: Floats = _NO_DEVIATIONS) -> float:
        """The level after `block`, where 1 or more is an alarm. `deviations` are the running snapshot's."""
        if not block.mean:
            return self.level
        seen = _Block.of(block, deviations)
        repeats = 1 + sum(label == block.label for label, _ in self._recent)
        self._recent = [*self._recent, (seen.label, seen.distance)][-RECENT_BLOCKS:]
        shifted, further = self._reference.evidence(seen, deviations)
        if self.level >= 1:
            # A new encoder may have learned the turned sensor, which is then no longer further.
            self._follow_alarm(shifted, further if block.encoder_id == self._encoder_id else None, repeats)
        else:
            self._watch(seen, shifted, further, repeats, is_known=2 * block.unknown < block.windows)
        return self.level

    @property
    def advice(self) -> str:
        """One sentence on what changed and what to do, or nothing while there is no alarm."""
        if self.level < 1:
            return ""
        classes = ", ".join(f"'{label}'" for label in self._changed)
        if self._further > self._shifted:
            change = "fits the model worse than it did, as when a sensor is turned, loose or rescaled"
        else:
            change = "differs from its own past, as with a new wearer or a sensor that was moved"
        return (
            f"Its signal for {classes} {change}; "
            "put the sensor right, or else label a few segments and accept the change."
        )

    def accept(self) -> None:
        """End any alarm, and learn the reference again from the signal as it is now."""
        latest = [distance for _, distance in self._recent[-RECENT_BLOCKS // 3 :]]
        self._reference = _Reference(prior_distance=max(0.0, fmean(latest or [0.0])))
        self._start_again()

    def _watch(
        self, block: _Block, shifted: float | None, further: float | None, repeats: int, *, is_known: bool
    ) -> None:
        """Drift moves every class, while one odd bout moves only its own, so repeats count for less."""
        if shifted is not None:
            shifted -= _REPEAT_DISCOUNT * math.log(repeats)
            total = _SHIFTED.added(self._shifted, shifted, repeats)
            # A long run that the fleet knows is another mode of its class, such as a fan's other speed.
            is_another_mode = is_known and repeats > _LONG_RUN
            self._shifted = min(total, self._shifted) if is_another_mode else total
        if further is not None:
            self._further = _FURTHER.added(self._further, further, repeats)
        before = self.level
        self.level = max(self._shifted, self._further) + min(self._shifted, self._further) / 2
        if self.level > before:
            self._changed = [*(each for each in self._changed if each != block.label), block.label][-3:]
        self._reference, self._encoder_id = (
            self._reference.including(block, shifted, repeats),
            block.encoder_id,
        )
        if self.level >= 1:
            self.level, self._reference = ALARM_LEVEL, self._trusted
        elif self.level == 0:
            self._trusted, self._changed = self._reference, []

    def _follow_alarm(self, shifted: float | None, further: float | None, repeats: int) -> None:
        """The level falls with each block that is about as usual, and rises again with each that is not."""
        evidence = 0.0 if shifted is None else shifted - _CLEARING_SLACK
        if further is not None:  # It counts as far as it raised the alarm: a new wearer lies no further.
            evidence += _CLEARING_WEIGHT * self._further * (further - _FURTHER.slack)
        step = _clipped(evidence, 1.0) / math.sqrt(repeats) / _CLEARING_BLOCKS
        self.level = min(self.level + step, ALARM_LEVEL)
        if self.level < 1:
            self._start_again()

    def _start_again(self) -> None:
        self.level = self._shifted = self._further = 0.0
        self._trusted, self._changed = self._reference, []


def _clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)

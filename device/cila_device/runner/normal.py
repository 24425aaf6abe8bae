"""A device's own normal: when the engine learns it, and what an anomaly is measured against meanwhile.

It learns only while it settles and when an operator says so. So a fault that grows slowly is never absorbed.
"""

import logging
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cila.centres import MAX_ANOMALY
from cila.errors import CilaError
from cila.head import Prediction
from cila.labels import UNKNOWN
from cila.messages import NormalState
from cila.signal import Floats
from cila.snapshot import Outputs
from cila_device.engine import Engine
from cila_device.runner.health import DeviceHealth
from cila_device.runner.store import Store

log = logging.getLogger(__name__)

_STORE_EVERY_S = 60.0  # Of signal.
_MOST_MARKED_WINDOWS = 256
_BATCH_WINDOWS = 8  # onnxruntime never gives back the memory of a large batch.


class _Progress(Struct, frozen=True):
    left_s: float = 0.0  # Of signal that is still to be learned.
    # A few marked segments are not all that is normal here, so the fleet's classes stay normal beside them.
    only_marked: bool = False


class Normal:
    """With a `settle_s`, it settles for so long whenever the engine has no normal."""

    def __init__(self, store: Store, engine: Engine, health: DeviceHealth, settle_s: float) -> None:
        self._store, self._engine, self._health, self._settle_s = store, engine, health, settle_s
        self._progress = store.get("normal", 1, _Progress) or _Progress()
        self._unstored_s = 0.0

    @property
    def left_s(self) -> float:
        return self._progress.left_s

    @property
    def state(self) -> NormalState:
        return "settling" if self.left_s else "learned" if self._engine.has_normal else "none"

    def anomalies(self, predictions: Sequence[Prediction], outputs: Outputs) -> list[float]:
        """Each window's, unsmoothed. Until a normal has settled, the fleet's classes decide."""
        if not self._engine.has_normal or not (self.left_s or self._progress.only_marked):
            return [each.anomaly for each in predictions]
        anomalies = []
        for each, unscaled in zip(predictions, outputs.anomalies.tolist(), strict=True):
            from_fleet = min(MAX_ANOMALY, unscaled * self._engine.sensitivity)
            is_taught = from_fleet >= 1 and each.label != UNKNOWN
            anomalies.append(from_fleet if self.left_s and not is_taught else min(from_fleet, each.anomaly))
        return anomalies

    def settle_if_asked(self) -> None:
        """Call this only once the engine runs a model, since only then does it know of a stored normal."""
        if self._settle_s and self.state == "none":
            self._record(_Progress(self._settle_s))
            log.info("Learning what is normal here from the next %g s of signal.", self._settle_s)

    def settle(self, seconds: float) -> None:
        """Learn from the next `seconds` of signal, and from no more."""
        self._record(replace(self._progress, left_s=seconds))

    def hear(self, windows: Floats, window_s: float, *, continues: bool) -> None:
        """Take the stream's back-to-back windows, for as long as it settles."""
        for index in range(len(windows)):
            if not self.left_s:
                return
            if self._unstored_s >= _STORE_EVERY_S:  # This comes first, so a failing disk pauses the learning.
                self.store()
            try:
                self._engine.learn_normal(windows[index : index + 1], continues=continues or index > 0)
            except CilaError as error:
                self._health.complain(f"This device cannot settle. {error}")
                return
            left_s = max(0.0, round(self.left_s - window_s, 6))
            self._progress, self._unstored_s = _Progress(left_s), self._unstored_s + window_s
            if not left_s:
                log.info("The device has settled, and now measures anomalies against its own normal.")
                self.store()

    def mark(self, windows: Floats) -> int:
        """Add the last of these back-to-back windows to the normal. Returns how many that was."""
        if self.state == "none":
            self._record(_Progress(only_marked=True))
        windows = windows[-_MOST_MARKED_WINDOWS:]
        for first in range(0, len(windows), _BATCH_WINDOWS):
            self._engine.learn_normal(windows[first : first + _BATCH_WINDOWS], continues=first > 0)
        self._engine.store()
        return len(windows)

    def forget(self) -> None:
        self._engine.forget_normal()
        self._record(_Progress())

    def store(self) -> None:
        """Store what has been learned, and how much is left to learn."""
        if self._unstored_s:
            self._record(self._progress)

    def _record(self, progress: _Progress) -> None:
        if self._unstored_s:
            self._engine.store()
        self._store.put("normal", 1, progress)
        self._progress, self._unstored_s = progress, 0.0

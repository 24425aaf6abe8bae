"""One device's drift, from its heartbeats to its health, the store and the operator's events."""

from collections.abc import Sequence

import numpy as np

from cila.messages import Statistics
from cila_edge.learning.drift import DriftDetector
from cila_edge.store import Store
from cila_edge.store.database import Advice
from cila_edge.store.devices import Health


class Drift:
    """The detector is stored, so an alarm outlives restarts. No release touches it."""

    def __init__(self, store: Store, name: str, health: Health) -> None:
        self._store, self._name, self._health = store, name, health
        self._detector = store.devices.detector(name, DriftDetector) or DriftDetector()
        self._levels: list[float] = []  # These two are not yet saved.
        self._events: list[tuple[str, Advice | None]] = []
        self._show()

    def see(self, blocks: Sequence[Statistics]) -> None:
        scale = self._store.models.scale() if blocks else None
        for block in blocks:
            level = self._detector.see(block, scale.deviations if scale else np.empty(0, np.float32))
            if level >= 1 and not self._health.drifted:
                advice = Advice(self._detector.advice, f"cila fleet normal accept-drift {self._name}")
                self._events.append((f"{self._name} has drifted.", advice))
            elif level < 1 and self._health.drifted:
                self._events.append((f"The signal of {self._name} is as it was before it drifted.", None))
            self._levels.append(level)
            self._show()

    def accept(self) -> None:
        """End an alarm, and take the present signal as the reference."""
        if self._health.drifted:
            self._detector.accept()
            self._levels.append(self._detector.level)
            self._events.append((f"The drift of {self._name} is accepted as normal.", None))
            self._show()

    def save(self) -> None:
        """Within the caller's transaction. Call `note_saved` once that has been committed."""
        if self._levels:
            self._store.devices.save_detector(self._name, self._detector)
        for level in self._levels:
            self._store.devices.record_drift(self._name, level)
        for text, advice in self._events:
            self._store.db.add_event(text, advice)

    def note_saved(self) -> None:
        self._levels, self._events = [], []

    def _show(self) -> None:
        health, detector = self._health, self._detector
        health.drift, health.drifted, health.drift_advice = (
            detector.level,
            detector.level >= 1,
            detector.advice,
        )

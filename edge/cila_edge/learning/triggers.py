"""When to train: on new labels, on drift, or on a schedule."""

from cila_edge import settings
from cila_edge.store.history import Trigger


class Triggers:
    """Times are on a monotonic clock. `idle_s` is the time without a round that earlier runs counted."""

    def __init__(self, limits: settings.Triggers, now_s: float, idle_s: float = 0.0) -> None:
        self._limits = limits
        self._round_s = now_s - idle_s
        self._first_label_s: float | None = None
        self._last_label_s = now_s
        self.drifting: set[str] = set()

    def note_label(self, now_s: float) -> None:
        self._last_label_s = now_s

    def note_round(self, now_s: float) -> None:
        self._round_s, self._first_label_s = now_s, None
        self.drifting.clear()

    def idle_s(self, now_s: float) -> float:
        return now_s - self._round_s

    def due(self, now_s: float, labelled: int, unlabelled: int) -> Trigger | None:
        """Why to train now on the windows that wait, if at all."""
        limits = self._limits
        if not labelled:
            self._first_label_s = None
        else:
            if self._first_label_s is None:
                self._first_label_s = now_s
            if (
                labelled >= limits.labels
                or now_s - self._last_label_s >= limits.quiet_s
                or now_s - self._first_label_s >= limits.longest_wait_s
            ):
                return "labels"
        if labelled or unlabelled >= limits.unlabelled:
            if limits.drift and self.drifting:
                return "drift"
            if 0 < limits.schedule_s <= self.idle_s(now_s):
                return "schedule"
        return None

    def sample_every(self, device: str) -> int:
        drifting = self._limits.sample_drifting_every if device in self.drifting else 0
        return drifting or self._limits.sample_every

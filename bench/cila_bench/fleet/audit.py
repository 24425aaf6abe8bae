"""All that the devices sensed and raised, held against what reached the gateway and other software."""

from collections import Counter
from typing import NamedTuple, get_args

import msgspec
import numpy as np

from cila.messages import Span
from cila_bench.fleet import motion
from cila_edge.store import Store
from cila_edge.store.alerts import KEPT_ALERTS
from cila_edge.store.windows import WindowState
from cila_export.gate.segments import window_ids


class Entry(msgspec.Struct, tag=True, omit_defaults=True):
    """What one window caused on one device."""

    sent: str = ""  # The window's id, if it has a label...
    dropped: bool = False  # ...and whether the device said that it could not keep it.
    events: list[str] = []
    alert: str = ""  # One that is going on.


class Situation(NamedTuple):
    """What the gateway should know of a device that has come to rest."""

    latest_event: Span | None
    alert: str


def event_id(topic: str, payload: bytes) -> str:
    return f"{topic} {payload.decode()}"


def alert_id(device: str, span: Span) -> str:
    return f"{device} {span.session_id} {span.start_s}"


class Audit:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.sent: set[str] = set()
        self.dropped: set[str] = set()
        self.excused: set[str] = set()  # Dropped while a fault kept the device from writing.
        self.events: set[str] = set()
        self.observed: list[str] = []  # The events that other software got from the broker.
        self.alerts: set[str] = set()
        self._stored_alerts: dict[int, str] = {}

    def enter(self, entry: Entry) -> None:
        self.events.update(entry.events)
        if entry.sent:
            self.sent.add(entry.sent)
        if entry.dropped:
            self.dropped.add(entry.sent)
        if entry.alert:
            self.alerts.add(entry.alert)

    def read_alerts(self) -> None:
        """The gateway keeps only so many, so a long run calls this now and then."""
        for alert in self._store.alerts.newest(KEPT_ALERTS):
            self._stored_alerts[alert.id] = alert_id(alert.device, alert.span)

    def out_of_date(self, situations: dict[str, Situation]) -> int:
        """Of how many of these devices the gateway shows another latest event, or another alert."""
        alerts = {it.device: alert_id(it.device, it.span) for it in self._store.alerts.going_on()}
        shown = {
            name: Situation(beat.events[-1].span if beat.events else None, alerts.get(name, ""))
            for name, _, health in self._store.devices.all()
            if (beat := health.heartbeat)
        }
        return sum(shown.get(name) != situation for name, situation in situations.items())

    def figures(self) -> dict[str, int]:
        self.read_alerts()
        windows, alerts = self._stored_windows(), Counter(self._stored_alerts.values())
        return {
            "windows_sent": len(self.sent),
            "windows_stored": len(self.sent & windows.keys()),
            "windows_dropped_on_full_disks": len(self.excused - windows.keys()),
            "windows_lost": len(self.sent - self.excused - windows.keys()),
            "windows_duplicated": windows.total() - len(windows),
            "alerts_raised": len(self.alerts),
            "alerts_lost": len(self.alerts - alerts.keys()),
            "alerts_duplicated": alerts.total() - len(alerts),
            "events_raised": len(self.events),
            "events_missed": len(self.events - set(self.observed)),
            "events_duplicated": len(self.observed) - len(set(self.observed)),
        }

    def _stored_windows(self) -> Counter[str]:
        found: Counter[str] = Counter()
        with self._store.db.transaction(write=False):
            for state in get_args(WindowState):
                after = 0
                while page := self._store.windows.load(state, after=after, limit=1000):
                    for segment in page:
                        found.update(map(motion.identity, np.split(segment.samples, len(segment))))
                    after = max(window_ids(page))
        return found

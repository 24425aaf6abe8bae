"""The alerts that devices raised: runs of windows that were unlike what is normal."""

from dataclasses import dataclass

from cila import messages
from cila.messages import Span
from cila_edge.store.database import Advice, FleetDatabase

KEPT_ALERTS = 10_000  # Besides those that are going on.
_WHAT_TO_DO = Advice("Label it in the labelling queue, or mark it as normal.", "cila fleet queue")


@dataclass(frozen=True)
class Alert:
    id: int
    device: str
    at: float  # When it began.
    seconds: float  # How long it lasted, or has lasted so far.
    span: Span
    peak: float  # The highest anomaly; 1 is the threshold.
    ended: bool


class Alerts:
    def __init__(self, db: FleetDatabase) -> None:
        self._db = db

    def record(self, device: str, alert: messages.Alert) -> None:
        """Store a new alert, or bring a known one up to date. Its start and its end are events."""
        db, span = self._db, alert.span
        had_ended = db.one("SELECT ended FROM alerts WHERE device = ? AND key = ?", device, alert.id)
        if had_ended is None:
            db.run(
                "INSERT INTO alerts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, FALSE)",
                *(device, alert.id, db.dated(alert.age_s), span.session_id, span.start_s, span.stop_s),
                alert.peak,
            )
            db.keep_newest("alerts", KEPT_ALERTS, sparing="NOT ended")
            db.add_event(f"{device} raises an alert, with an anomaly of {alert.peak:,.1f}.", _WHAT_TO_DO)
        else:
            db.run(
                "UPDATE alerts SET stop_s = ?, peak = ? WHERE device = ? AND key = ?",
                *(span.stop_s, alert.peak, device, alert.id),
            )
        if alert.ended:
            self._end("device = ? AND key = ?", device, alert.id)

    def end_all(self, device: str, except_key: int | None = None) -> None:
        self._end("device = ? AND key IS NOT ?", device, except_key)

    def newest(self, limit: int, device: str | None = None, before: int | None = None) -> list[Alert]:
        return self._select(
            "device = coalesce(?, device) AND (?2 IS NULL OR id < ?2) ORDER BY id DESC LIMIT ?",
            *(device, before, limit),
        )

    def going_on(self) -> list[Alert]:
        return self._select("NOT ended ORDER BY id DESC")

    def _end(self, condition: str, *values: object) -> None:
        for alert in self._select(f"NOT ended AND {condition}", *values):
            self._db.run("UPDATE alerts SET ended = TRUE WHERE id = ?", alert.id)
            self._db.add_event(
                f"The alert of {alert.device} has ended after {alert.seconds:,.0f} s, "
                f"with a peak anomaly of {alert.peak:,.1f}."
            )

    def _select(self, condition: str, *values: object) -> list[Alert]:
        columns = "id, device, at, session_id, start_s, stop_s, peak, ended"
        return [
            Alert(alert, device, at, stop_s - start_s, Span(session_id, start_s, stop_s), peak, bool(ended))
            for alert, device, at, session_id, start_s, stop_s, peak, ended in self._db.run(
                f"SELECT {columns} FROM alerts WHERE {condition}", *values
            )
        ]

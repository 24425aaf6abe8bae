"""A stream's alerts: when each begins and ends, in the log and for the gateway."""

import logging
from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from cila.messages import MAX_ALERTS, Alert, Span, new_id
from cila.monitor import MAX_LEAD, Monitor
from cila_device.runner.backlog import Backlog

log = logging.getLogger(__name__)

ALERTS_KEPT = 1000


class Alerts:
    """`now_s` is the device's time, in the seconds that spans use."""

    def __init__(self, backlog: Backlog[Alert], now_s: Callable[[], float]) -> None:
        self.backlog = backlog
        self.current: Alert | None = None
        self._now_s, self._monitor = now_s, Monitor()
        self._latest: deque[tuple[Span, float] | None] = deque(maxlen=MAX_LEAD)  # None for a normal window.
        for alert in backlog.oldest():
            if not alert.ended:  # It was going on when the runner stopped.
                backlog.put(replace(alert, ended=True))

    def restart(self) -> None:
        """After a gap in the signal, or once anomalies are measured against something else."""
        self._monitor.restart()

    def see(self, anomaly: float, span: Span, *, smooth: bool) -> float:
        """The score to report for the window at `span`."""
        score = self._monitor.see(anomaly, smooth=smooth)
        is_anomalous = min(score, anomaly) >= 1
        self._latest.append((span, score) if is_anomalous else None)
        alert = self.current
        if not alert and self._monitor.is_alerting:
            spans, scores = zip(*filter(None, self._latest), strict=True)
            alert = Alert(new_id(), replace(span, start_s=spans[0].start_s), max(scores), 0.0)
            log.warning("An alert has begun: the anomaly is %.3g, where 1 is the threshold.", alert.peak)
            self._note(alert, urgent=True)
        elif alert and not self._monitor.is_alerting:
            length_s = alert.span.stop_s - alert.span.start_s
            log.info("The alert has ended after %.0f s. Its peak was %.3g.", length_s, alert.peak)
            self._note(replace(alert, ended=True), urgent=True)
            self._latest.clear()
        elif alert and is_anomalous:
            grown = replace(alert.span, stop_s=span.stop_s)
            self._note(replace(alert, span=grown, peak=max(alert.peak, score)), urgent=False)
        return score

    def report(self) -> tuple[Alert, ...]:
        """The oldest alerts, and always the one that is going on."""
        alerts = self.backlog.oldest(MAX_ALERTS)
        if self.current and (current := self.backlog.get(self.current.id)):
            alerts[-1] = current  # It is the newest, so it is either there already or has no room.
        return tuple(alerts)

    def acknowledge(self, stored: tuple[int, ...]) -> None:
        self.backlog.remove(each for each in stored if not self.current or each != self.current.id)

    def _note(self, alert: Alert, *, urgent: bool) -> None:
        self.current = None if alert.ended else alert
        self.backlog.put(replace(alert, age_s=self._now_s() - alert.span.start_s), urgent=urgent)

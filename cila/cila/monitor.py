"""From one window's anomaly after another to a steady score and to alerts. The firmware repeats this in C."""

import math

SMOOTHING = 0.25  # The newest window's share of a running mean.
ALERT_WINDOWS = 3  # An alert begins once anomalous windows lead normal ones by so many...
MAX_LEAD = 6  # ...and ends once they no longer lead. The lead stops growing here.
_LEAST_ANOMALY = 1e-3


class Monitor:
    """Follows one stream of windows."""

    def __init__(self) -> None:
        self.is_alerting = False
        self._lead, self._windows, self._log_mean = 0, 0, 0.0

    def restart(self) -> None:
        """After a gap, earlier windows say nothing of the next one. An alert goes on."""
        self._windows = 0

    def see(self, anomaly: float, *, smooth: bool) -> float:
        """The score to report for this window. With `smooth`, that is a running geometric mean.

        A wearer's windows vary too much to be judged alone against a device's own normal.
        """
        self._windows = self._windows + 1 if smooth else 0
        score = anomaly
        if smooth:
            share = max(SMOOTHING, 1 / self._windows)
            self._log_mean += share * (math.log(max(anomaly, _LEAST_ANOMALY)) - self._log_mean)
            score = math.exp(self._log_mean)
        # One violent window keeps the mean high for a while, so the window itself must be anomalous too.
        self._lead = min(self._lead + 1, MAX_LEAD) if min(score, anomaly) >= 1 else max(self._lead - 1, 0)
        self.is_alerting = self._lead >= (1 if self.is_alerting else ALERT_WINDOWS)
        return score

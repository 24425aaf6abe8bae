"""What an operator should look into on one device. The page, `fleet status` and /metrics all show these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from cila_edge.store.alerts import Alert
from cila_edge.store.devices import Health

Kind = Literal[
    "never_connected",
    "offline",  # It went silent with no word.
    "stopped",  # Its runner was told to end, or its recording did.
    "failed",  # Its runner ended with an error.
    "sensor",  # It is silent, unplugged or constant.
    "trouble",
    "alert",
    "drift",
    "unusable",
    "quarantined",
    "refused_release",
    "cloned",
    "unknown_release",
    "dropped",
]


@dataclass(frozen=True)
class Finding:
    kind: Kind
    text: str


def of_absent_device(health: Health) -> Finding:
    if health.heartbeat is None:
        return Finding("never_connected", "Has never connected")
    if not (reason := health.heartbeat.ended):
        trouble = health.heartbeat.trouble
        return Finding(
            "offline", f"Has gone silent. It last said: {trouble}" if trouble else "Has gone silent"
        )
    if health.heartbeat.failed:
        return Finding("failed", f"Ended with an error: {reason}")
    return Finding("stopped", f"Has stopped: {reason}")


def of_online_device(health: Health, *, runs_known_model: bool) -> list[Finding]:
    beat = health.heartbeat
    assert beat, "a device is online once its heartbeat has come"
    found = []
    if beat.sensor != "ok":
        found.append(Finding("sensor", beat.trouble or f"Its sensor is {beat.sensor}"))
    elif beat.trouble:
        found.append(Finding("trouble", beat.trouble))
    if health.drifted:
        found.append(Finding("drift", f"Its signal has drifted. {health.drift_advice}".strip()))
    if beat.update and beat.update.stage == "refused":
        found.append(Finding("refused_release", f"Refused the new model: {beat.update.reason}"))
    if health.cloned:
        found.append(Finding("cloned", "Two devices use this name"))
    if health.counter and not runs_known_model:
        found.append(Finding("unknown_release", "Runs a model that this gateway has no record of"))
    if beat.dropped:
        found.append(Finding("dropped", f"Its outbox dropped {beat.dropped:,} windows"))
    return found


def of_store(alert: Alert | None, unusable: Mapping[str, int], quarantined: Sequence[str]) -> list[Finding]:
    """These hold whether or not the device is online."""
    found = [
        Finding("unusable", f"{count:,} of its windows are kept but not learned: {why}")
        for why, count in unusable.items()
    ]
    if alert:
        found.insert(0, Finding("alert", f"Has an alert, with an anomaly of up to {alert.peak:,.1f}"))
    if quarantined:
        labels = ", ".join(quarantined)
        found.append(Finding("quarantined", f"Still uses labels that are in quarantine: {labels}"))
    return found

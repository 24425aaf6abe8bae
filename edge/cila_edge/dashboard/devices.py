"""The fleet as one page shows it. The answer has the size of that page, however large the fleet."""

import re
import time
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import Struct

from cila.messages import Guess
from cila_edge.anomalies import Group
from cila_edge.dashboard.web import Limit
from cila_edge.findings import Finding
from cila_edge.fleet import Fleet
from cila_edge.status import DeviceStatus
from cila_edge.store.alerts import Alert

_EVENTS_SHOWN = 20
_ALERTS_SHOWN = 20
_GROUPS_SHOWN = 20
_SEGMENTS_SHOWN = 20  # Of each group.


class View(Struct):
    """What the operator is looking at."""

    device: str = ""  # By default the first.
    find: str = ""  # In names and predictions.
    attention: bool = False  # Only the devices with a finding.
    limit: Limit = 50
    labels: Limit = 2  # Of the chosen device.


@dataclass(frozen=True)
class DeviceRow:
    name: str
    link: Literal["online", "offline", "revoked"]
    guess: Guess | None
    model: int | None
    update: str
    private: bool
    findings: tuple[Finding, ...]


def overview(fleet: Fleet, view: View) -> dict[str, object]:
    status, groups = fleet.status(), fleet.queue.groups()
    devices = sorted(status.devices, key=lambda device: (device.revoked, _natural(device.name)))
    matching = [device for device in devices if _matches(device, view)]
    online = {device.name for device in devices if device.online}
    chosen = next((device for device in devices if device.name == view.device), next(iter(devices), None))
    return {
        "now": time.time(),
        "status": replace(status, devices=()),
        "counts": {
            "enrolled": sum(not device.revoked for device in devices),
            "online": len(online),
            "current": sum(not device.revoked and device.release == status.release for device in devices),
            "attention": sum(bool(device.findings) for device in devices),
            "alerts": sum(bool(device.alert) for device in devices),
            "matching": len(matching),
            "groups": len(groups),
        },
        "devices": [_row(device) for device in matching[: view.limit]],
        "queue": [_group(group, online) for group in groups[:_GROUPS_SHOWN]],
        "alerts": _alerts(fleet, devices),
        "chosen": _details(fleet, chosen, view.labels) if chosen else None,
        "events": fleet.events(_EVENTS_SHOWN),
    }


def _details(fleet: Fleet, device: DeviceStatus, labels: int) -> dict[str, object]:
    batches = fleet.batches(device.name, labels + 1)
    return {
        "row": _row(device),
        "status": device,
        "labels": batches[:labels],
        "has_older_labels": len(batches) > labels,
        "recent_labels": fleet.labels_in(device.name, device.recent) if device.recent else [],
    }


def _row(device: DeviceStatus) -> DeviceRow:
    return DeviceRow(
        name=device.name,
        link="revoked" if device.revoked else "online" if device.online else "offline",
        guess=device.guess,
        model=device.model,
        update=device.update.partition(":")[0] if device.online else "",
        private=device.private,
        findings=device.findings,
    )


def _group(group: Group, online: set[str]) -> dict[str, object]:
    """The segments whose signal can be fetched come first."""
    segments = sorted(group.segments, key=lambda segment: segment.device not in online)
    return vars(group) | {"segments": segments[:_SEGMENTS_SHOWN], "size": len(segments)}


def _alerts(fleet: Fleet, devices: list[DeviceStatus]) -> list[Alert]:
    """Those that are going on come first, however long ago they began."""
    going_on = {device.alert.id: device.alert for device in devices if device.alert}
    alerts = going_on | {alert.id: alert for alert in fleet.alerts(limit=_ALERTS_SHOWN)}
    return sorted(alerts.values(), key=lambda alert: (alert.ended, -alert.at))[:_ALERTS_SHOWN]


def _matches(device: DeviceStatus, view: View) -> bool:
    words = f"{device.name} {device.guess.label if device.guess else ''}".casefold()
    return view.find.strip().casefold() in words and (bool(device.findings) or not view.attention)


def _natural(name: str) -> str:
    """Sorts wrist-2 before wrist-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())

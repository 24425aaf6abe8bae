"""The fleet as one page shows it. The answer has the size of that page, however large the fleet."""

import heapq
import re
import time
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from msgspec import Meta, Struct

from cila.messages import Guess, Span
from cila_edge.fleet import Fleet
from cila_edge.status import DeviceStatus
from cila_edge.store.batches import Batch

_LABELS_SHOWN = 20
_EVENTS_SHOWN = 20
_UNKNOWNS_SHOWN = 20


class View(Struct):
    """What the operator is looking at."""

    device: str = ""  # By default the first.
    find: str = ""  # In names and predictions.
    attention: bool = False  # Only the devices with a concern.
    limit: Annotated[int, Meta(ge=1)] = 50


@dataclass(frozen=True)
class DeviceRow:
    name: str
    link: Literal["online", "offline", "revoked"]
    guess: Guess | None
    release: int | None
    update: str
    private: bool
    concerns: list[str]


@dataclass(frozen=True)
class Unknown:
    device: str
    span: Span
    at: float  # When it began.


def overview(fleet: Fleet, view: View) -> dict[str, object]:
    status = fleet.status()
    devices = sorted(status.devices, key=lambda device: (device.revoked, _natural(device.name)))
    rows = [_row(device) for device in devices]
    matching = [row for row in rows if _matches(row, view)]
    unknowns = [unknown for device in devices for unknown in _unknowns(device)]
    chosen = next((device for device in devices if device.name == view.device), next(iter(devices), None))
    return {
        "now": time.time(),
        "status": replace(status, devices=()),
        "counts": {
            "enrolled": sum(not device.revoked for device in devices),
            "online": sum(device.online for device in devices),
            "current": sum(not device.revoked and device.release == status.release for device in devices),
            "attention": sum(bool(row.concerns) for row in rows),
            "matching": len(matching),
            "unknowns": len(unknowns),
        },
        "devices": matching[: view.limit],
        "unknowns": heapq.nlargest(_UNKNOWNS_SHOWN, unknowns, key=lambda unknown: unknown.at),
        "chosen": _details(fleet, chosen) if chosen else None,
        "events": fleet.events(_EVENTS_SHOWN),
    }


def _details(fleet: Fleet, device: DeviceStatus) -> dict[str, object]:
    return {
        "row": _row(device),
        "status": device,
        "labels": [_with_answer(fleet, batch) for batch in fleet.batches(device.name, _LABELS_SHOWN)],
    }


def _with_answer(fleet: Fleet, batch: Batch) -> dict[str, object]:
    """Where no window has arrived, the device's answer tells why."""
    is_empty = batch.command and not batch.windows and not batch.withdrawn
    return vars(batch) | {"answer": fleet.wait(batch.command, 0) if is_empty else None}


def _row(device: DeviceStatus) -> DeviceRow:
    return DeviceRow(
        name=device.name,
        link="revoked" if device.revoked else "online" if device.online else "offline",
        guess=device.guess if device.online else None,
        release=device.release,
        update=device.update.partition(":")[0] if device.online else "",
        private=device.private,
        concerns=[] if device.revoked else _concerns(device),
    )


def _concerns(device: DeviceStatus) -> list[str]:
    if not device.online:
        return ["Has gone silent" if device.heard_at else "Has never connected"]
    return device.concerns


def _matches(row: DeviceRow, view: View) -> bool:
    words = f"{row.name} {row.guess.label if row.guess else ''}".casefold()
    return view.find.strip().casefold() in words and (bool(row.concerns) or not view.attention)


def _unknowns(device: DeviceStatus) -> list[Unknown]:
    if not device.online or device.recent is None or device.heard_at is None:
        return []
    began_at = device.heard_at - device.recent.stop_s
    return [Unknown(device.name, span, began_at + span.start_s) for span in device.unknowns]


def _natural(name: str) -> str:
    """Sorts wrist-2 before wrist-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())

"""What `cila fleet` shows, as text for a terminal."""

from collections.abc import Mapping, Sequence
from functools import partial

from cila_cli.output import printable, table, when
from cila_edge.fleet import Quarantine
from cila_edge.status import DeviceStatus, FleetStatus
from cila_edge.store.batches import Batch
from cila_edge.store.models import ModelRecord

_table = partial(table, numbers=False)


def status(fleet: FleetStatus) -> str:
    doing = "training" if fleet.training else "running" if fleet.gateway_running else "not running"
    running = (
        f"{fleet.release} (model {fleet.model}): {', '.join(fleet.labels) or 'no class'}"
        if fleet.model
        else "none yet"
    )
    facts = {
        "Gateway": doing,
        "Trouble": fleet.trouble,
        "Release": running,
        "On trial": f"model {fleet.on_trial}" if fleet.on_trial else "",
        "Windows": f"{_counts(fleet.windows) or 'none'} ({fleet.store_bytes / 1e6:.1f} MB)",
        "Dropped": _counts(fleet.dropped),
        "Strangers": f"{fleet.strangers} messages" if fleet.strangers else "",
    }
    rows = [
        (
            device.name,
            "revoked" if device.revoked else "online" if device.online else "offline",
            device.release or "-",
            device.guess.label if device.guess and device.online else "-",
            device.received,
            device.waiting,
            _notes(device),
        )
        for device in fleet.devices
    ]
    heading = "device", "link", "release", "sees", "received", "outbox", "notes"
    devices = _table([heading, *rows]) if rows else "No device yet; add one with `cila fleet enrol NAME`."
    return _table([fact for fact in facts.items() if fact[1]]) + "\n\n" + devices


def batches(listed: Sequence[Batch]) -> str:
    rows = [
        (b.id, when(b.at), b.device, b.label, _counts(b.windows) or ("withdrawn" if b.withdrawn else "none"))
        for b in listed
    ]
    return _table([("batch", "time", "device", "label", "windows"), *rows]) if rows else "No labels yet."


def models(listed: Sequence[ModelRecord]) -> str:
    return "\n\n".join(map(_model, listed)) or "No model yet."


def quarantine(entries: Sequence[Quarantine]) -> str:
    parts = list(map(_quarantined, entries))
    advice = "Accept one with `cila fleet overrule MODEL`, or discard with `cila fleet withdraw BATCH`."
    return "\n\n".join([*parts, advice]) if parts else "Nothing is in quarantine."


def _quarantined(entry: Quarantine) -> str:
    lines = [_model(entry.model), batches(entry.batches)]
    if devices := sorted({batch.device for batch in entry.batches if batch.on_device}):
        lines.append(f"Until they are withdrawn, these labels stay in use on: {', '.join(devices)}.")
    return "\n".join(lines)


def _model(model: ModelRecord) -> str:
    history = model.history
    lines = [
        f"Model {model.id}, {model.status}: {when(history.at)}, {history.trigger}, {history.windows} windows"
    ]
    if model.reason:
        lines.append(printable(model.reason))
    if model.has_withdrawn_labels:
        lines.append("It learned labels that were later withdrawn.")
    if history.verdict:
        rows = [
            (
                c.label,
                c.finding,
                *("-" if r is None else f"{r:.0%}" for r in (c.before, c.after)),
                c.windows,
                c.basis,
            )
            for c in history.verdict.classes
        ]
        lines.append(_table([("class", "finding", "before", "after", "windows", "from"), *rows]))
    return "\n".join(lines)


def _notes(device: DeviceStatus) -> str:
    notes = [
        "" if device.update.startswith("refused") else device.update,
        *device.concerns,
        "private" if device.private else "",
        f"we refused {_counts(device.refused)}" if device.refused else "",
    ]
    return "; ".join(filter(None, notes))


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())

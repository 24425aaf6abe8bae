"""What `cila fleet` shows, as text for a terminal."""

from collections.abc import Mapping, Sequence
from functools import partial

from cila.centres import MAX_ANOMALY
from cila.energy import Cost
from cila.names import counted
from cila_cli.output import anomaly_text, printable, table, when
from cila_edge.anomalies import Group
from cila_edge.classes import FleetClass
from cila_edge.quarantine import Quarantine
from cila_edge.status import DeviceStatus, FleetStatus
from cila_edge.store.alerts import Alert
from cila_edge.store.batches import Batch
from cila_edge.store.costs import CostRecord
from cila_edge.store.database import Event
from cila_edge.store.models import ModelRecord

_table = partial(table, numbers=False)


def status(fleet: FleetStatus) -> str:
    doing = "training" if fleet.training else "running" if fleet.gateway_running else "not running"
    untried = " (no canary voted on it; `cila fleet models` says why)" if fleet.untried else ""
    running = (
        f"{fleet.model}{untried}: {', '.join(fleet.labels) or 'no class'}" if fleet.model else "none yet"
    )
    facts = {
        "Gateway": doing,
        "Trouble": fleet.trouble,
        "Model": running,
        "On trial": f"model {fleet.on_trial}" if fleet.on_trial else "",
        "Edits due": "; ".join(map(str, fleet.edits)),
        "Alerts": ", ".join(device.name for device in fleet.devices if device.alert),
        "Windows": f"{_counts(fleet.windows) or 'none'} ({fleet.store_bytes / 1e6:.1f} MB)",
        "Dropped": _counts(fleet.dropped),
        "Strangers": f"{fleet.strangers} messages" if fleet.strangers else "",
        "Next": str(fleet.advice or ""),
    }
    rows = [
        (
            device.name,
            "revoked" if device.revoked else "online" if device.online else "offline",
            device.model or "-",
            device.guess.label if device.guess else "-",
            "-" if device.guess is None or device.guess.anomaly is None else _anomaly(device.guess.anomaly),
            device.received,
            device.waiting,
            _notes(device),
        )
        for device in fleet.devices
    ]
    heading = "device", "link", "model", "sees", "anomaly", "received", "outbox", "notes"
    return (
        _table([fact for fact in facts.items() if fact[1]]) + "\n\n" + _list(heading, rows, "No device yet.")
    )


def events(listed: Sequence[Event]) -> str:
    return "\n".join(f"{when(event.at)}  {printable(str(event))}" for event in listed) or "No event yet."


def alerts(listed: Sequence[Alert]) -> str:
    rows = [
        (
            it.id,
            when(it.at),
            it.device,
            f"{it.seconds:,.0f} s",
            _anomaly(it.peak),
            "ended" if it.ended else "going on",
        )
        for it in listed
    ]
    return _list(("alert", "began", "device", "lasted", "peak", "state"), rows, "No alert yet.")


def queue(groups: Sequence[Group]) -> str:
    if not groups:
        return "The labelling queue is empty."
    rows = [
        (
            *(it.id, when(it.last_at), len(it.segments), f"{it.seconds:,.0f} s"),
            *(_anomaly(it.peak) if it.peak else "-", it.nearest or "-", ", ".join(it.devices)),
        )
        for it in groups
    ]
    heading = "group", "last seen", "segments", "signal", "peak", "nearest", "devices"
    return f"{_table([heading, *rows])}\n\nNext: cila fleet queue show|label|normal|dismiss GROUP"


def group(shown: Group) -> str:
    rows = [
        (
            *(it.id, when(it.at), it.device, f"{it.span.stop_s - it.span.start_s:,.1f} s"),
            *(_anomaly(it.peak) if it.peak else "-", it.nearest or "-"),
        )
        for it in shown.segments
    ]
    heading = "segment", "began", "device", "signal", "peak", "nearest"
    return f"{_table([heading, *rows])}\n\nTo look at one: cila fleet queue signal SEGMENT FILE.csv"


def classes(listed: Sequence[FleetClass]) -> str:
    rows = [
        (
            *(it.label, "yes" if it.in_model else "not yet", _percent(it.recall)),
            *(_counts(it.windows) or "none", ", ".join(it.devices) or "-"),
        )
        for it in listed
    ]
    return _list(("class", "in the model", "recall", "stored windows", "labelled by"), rows, "No class yet.")


def costs(listed: Sequence[CostRecord]) -> str:
    rows: list[Sequence[object]] = []
    for row in listed:
        rows.append(
            (row.id, when(row.at), row.device or "(gateway)", row.model or "-", row.operation, *_cost(row))
        )
        rows += [("", "", "", "", f"  {part.operation}", *_cost(part)) for part in row.parts]
    heading = "row", "time", "device", "model", "operation", "ms", "bytes", "mJ", "basis"
    return _list(heading, rows, "No update yet.")


def batches(listed: Sequence[Batch]) -> str:
    rows = [(b.id, when(b.at), b.device, b.label, _counts(b.windows) or "none", b.summary) for b in listed]
    return _list(("batch", "time", "device", "label", "windows", "stage"), rows, "No labels yet.")


def models(listed: Sequence[ModelRecord]) -> str:
    return "\n\n".join(map(_model, listed)) or "No model yet."


def quarantine(entries: Sequence[Quarantine]) -> str:
    advice = (
        "Look at a batch with `cila fleet signal BATCH FILE.csv`. Then `cila fleet accept BATCH` learns it,\n"
        "and `cila fleet withdraw BATCH` discards it. `cila fleet overrule MODEL` accepts them all."
    )
    return "\n\n".join([*map(_quarantined, entries), advice]) if entries else "Nothing is in quarantine."


def _quarantined(entry: Quarantine) -> str:
    rows = [
        (
            *(it.id, it.device, it.label, _counts(it.windows) or "none"),
            entry.reasons[it.id] if it in entry.batches and it.stage == "quarantined" else it.summary,
        )
        for it in entry.batches + entry.decided
    ]
    lines = [
        _model(entry.model),
        _list(("batch", "device", "label", "windows", "why"), rows, "It has no batch."),
    ]
    if devices := sorted({batch.device for batch in entry.batches if batch.on_device}):
        lines.append(f"Until they are withdrawn, these labels stay in use on: {', '.join(devices)}.")
    return "\n".join(lines)


def _model(model: ModelRecord) -> str:
    history = model.history
    lines = [
        f"Model {model.id}, {model.status}: {when(history.at)}, {history.trigger}, "
        f"{counted(history.windows, 'window')}"
    ]
    if model.reason:
        lines.append(printable(model.reason))
    if history.edits:
        lines.append(f"Edited: {'; '.join(map(str, history.edits))}.")
    if model.trial:
        lines.append(model.trial)
    if model.has_withdrawn_labels:
        lines.append("It learned labels that were later withdrawn.")
    if history.verdict:
        rows = [
            (
                c.label,
                c.finding,
                _percent(c.before),
                _percent(c.after),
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
        f"settling for {device.settling_s:,.0f} s more" if device.normal == "settling" else "",
        "has its own normal" if device.normal == "learned" else "",
        "private" if device.private else "",
        f"we refused {_counts(device.refused)}" if device.refused else "",
    ]
    return "; ".join(note.rstrip(".") for note in notes if note)


def _list(heading: Sequence[str], rows: Sequence[Sequence[object]], if_empty: str) -> str:
    return _table([heading, *rows]) if rows else if_empty


def _cost(cost: CostRecord | Cost) -> tuple[str, ...]:
    return f"{cost.seconds * 1e3:,.2f}", f"{cost.bytes:,}", f"{cost.energy_mj:,.2f}", cost.basis


def _anomaly(score: float) -> str:
    return anomaly_text(min(abs(score), MAX_ANOMALY))


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())

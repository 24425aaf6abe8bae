"""Heartbeats into the store: alerts, cost rows and unfamiliar segments."""

import zlib
from collections.abc import Sequence

from msgspec.structs import replace

from cila.messages import FIRST_COMMANDS, CostRow, Heartbeat, Spent, Unfamiliar, new_id
from cila_edge.store import Store

# An older runner sends no rows, only totals. These are the totals that rows can be made from.
_OPERATIONS_OF_TOTALS = {"update": "lesson", "transfer": "transfer", "swap": "swap"}
_OF_ANOTHER_RELEASE = "shadow", "candidate"  # It counts a trial under the release before the one tried.


def news(heartbeat: Heartbeat) -> object:
    """What `record` stores. While that stays the same, a heartbeat needs no write."""
    return (
        [(alert.id, alert.span, alert.ended) for alert in heartbeat.alerts],
        [row.id for row in heartbeat.costs],
        [(segment.id, segment.span) for segment in _unfamiliar(heartbeat)],
    )


def to_acknowledge(heartbeat: Heartbeat) -> tuple[int, ...]:
    """The ids that the device repeats until the gateway has flushed them."""
    return (*(alert.id for alert in heartbeat.alerts if alert.ended), *(row.id for row in heartbeat.costs))


def record(store: Store, device: str, heartbeat: Heartbeat, *, cloned: bool) -> None:
    """Within the caller's transaction. A clone's heartbeat says nothing of what its twin has."""
    for alert in heartbeat.alerts:
        store.alerts.record(device, alert)
    for row in heartbeat.costs:
        store.costs.record(device, row)
    if not cloned:
        store.alerts.end_all(device, next((alert.id for alert in heartbeat.alerts if not alert.ended), None))
        store.unfamiliar.replace(device, _unfamiliar(heartbeat))


def record_totals(store: Store, device: str, counter: int, earlier: Heartbeat | None, now: Heartbeat) -> None:
    """Add to the release `counter` what the device's totals have gained that no cost row carries."""
    continues = earlier and (earlier.recent.session_id, earlier.release) == (
        now.recent.session_id,
        now.release,
    )
    for spent in _growth(earlier.spent if earlier and continues else (), now.spent):
        if spent.operation not in (*_OPERATIONS_OF_TOTALS, *_OF_ANOTHER_RELEASE):
            store.costs.add_to_totals(counter, [spent])
        elif now.commands == FIRST_COMMANDS and (operation := _OPERATIONS_OF_TOTALS.get(spent.operation)):
            figures = spent.seconds, spent.bytes, spent.energy_mj, spent.basis
            store.costs.record(device, CostRow(new_id(), operation, counter, 0.0, *figures))


def _growth(earlier: Sequence[Spent], later: Sequence[Spent]) -> list[Spent]:
    before = {(spent.operation, spent.basis): spent for spent in earlier}
    grown = []
    for spent in later:
        old = before.get((spent.operation, spent.basis), Spent(spent.operation, 0, 0, 0, 0, spent.basis))
        if spent.count > old.count:
            fields = "count", "seconds", "bytes", "energy_mj"
            grown.append(
                replace(spent, **{it: max(0, getattr(spent, it) - max(0, getattr(old, it))) for it in fields})
            )
    return grown


def _unfamiliar(heartbeat: Heartbeat) -> Sequence[Unfamiliar]:
    """An older runner gives only the spans."""
    return heartbeat.unfamiliar or [
        Unfamiliar(
            id=zlib.crc32(repr((span.session_id, span.start_s)).encode()),
            span=span,
            age_s=heartbeat.recent.stop_s - span.start_s,
            windows=0,
            peak=0.0,
            nearest="",
        )
        for span in heartbeat.unknowns
    ]

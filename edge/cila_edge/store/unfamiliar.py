"""Each device's list of unfamiliar segments, as its last heartbeat gave it."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from cila.messages import Span, Unfamiliar
from cila_edge.store.database import FleetDatabase


@dataclass(frozen=True)
class QueuedSegment:
    """The device keeps its signal, which `Fleet.fetch(device, span)` gets."""

    id: int
    device: str
    at: float  # When it began.
    span: Span
    windows: int  # This and the next two are 0 or empty from an older runner.
    peak: float  # The highest anomaly.
    nearest: str  # The class that it is most like.


class UnfamiliarSegments:
    def __init__(self, db: FleetDatabase) -> None:
        self._db = db

    def replace(self, device: str, listed: Sequence[Unfamiliar]) -> None:
        """A segment that was listed before keeps its id."""
        db = self._db
        db.run(
            "DELETE FROM unfamiliar WHERE device = ? AND key NOT IN (SELECT value FROM json_each(?))",
            *(device, msgspec.json.encode([segment.id for segment in listed]).decode()),
        )
        for segment in listed:
            values = db.encode(segment), db.dated(segment.age_s), device, segment.id
            update = "UPDATE unfamiliar SET segment = ?, at = ? WHERE device = ? AND key = ? RETURNING id"
            if not db.run(update, *values):
                db.run("INSERT INTO unfamiliar (segment, at, device, key) VALUES (?, ?, ?, ?)", *values)

    def overlaps(self, device: str, span: Span) -> bool:
        rows = self._db.run("SELECT segment FROM unfamiliar WHERE device = ?", device)
        return any(
            own.session_id == span.session_id and own.start_s < span.stop_s and span.start_s < own.stop_s
            for own in (self._db.decode(data, Unfamiliar).span for (data,) in rows)
        )

    def all(self) -> list[tuple[QueuedSegment, Unfamiliar]]:
        """Oldest first, each with what its device said of it."""
        found = []
        for row, device, at, data in self._db.run(
            "SELECT id, device, at, segment FROM unfamiliar ORDER BY id"
        ):
            said = self._db.decode(data, Unfamiliar)
            found.append(
                (QueuedSegment(row, device, at, said.span, said.windows, said.peak, said.nearest), said)
            )
        return found

"""The windows that devices sent, each in one state. docs/formats/store.md draws how they move."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

import msgspec
import numpy as np

from cila.compatibility import RATE_TOLERANCE
from cila.messages import Span, Window
from cila.signal import Floats, Signal
from cila_edge.store.batches import Batch, Batches
from cila_edge.store.database import FleetDatabase
from cila_edge.store.facts import Facts
from cila_edge.store.segments import StoredSegment

WindowState = Literal["waiting", "unlabelled", "learned", "held", "spare", "quarantined", "withdrawn"]
DROPPED_FIRST: tuple[WindowState, ...] = ("withdrawn", "spare", "unlabelled", "learned")
KEPT_SESSIONS = 256  # For each device. An outbox empties oldest first, so older ones do not come back.
_WindowRow = tuple[float, int, bytes]  # Its start, its id and its samples.
_USED = "state IN ('learned', 'held', 'spare')"


class Windows:
    def __init__(self, db: FleetDatabase, facts: Facts, batches: Batches) -> None:
        self._db, self._facts, self._batches = db, facts, batches

    def unseen(self, device: str, session_id: int, windows: Sequence[Window]) -> list[Window]:
        """Those of `windows` that were not uploaded before. They are noted as uploaded."""
        last = self._db.one("SELECT sequence FROM marks WHERE device = ? AND epoch = ?", device, session_id)
        if last is None:
            self._db.run(
                "DELETE FROM marks WHERE rowid IN "
                "(SELECT rowid FROM marks WHERE device = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                *(device, KEPT_SESSIONS),
            )
        fresh = []
        for window in windows:
            if last is None or window.sequence > last:
                fresh.append(window)
                last = window.sequence
        self._db.run("REPLACE INTO marks VALUES (?, ?, ?)", device, session_id, last)
        return fresh

    def receive(self, device: str, session_id: int, window: Window, samples: Floats) -> None:
        """Store an uploaded window. A labelled one takes the place of unlabelled ones that it overlaps."""
        start_s, length_s = window.samples.start_s, len(samples) / window.samples.signal.rate_hz
        batch = None
        state: WindowState = "unlabelled"
        if window.label is not None:
            span = Span(session_id, start_s, start_s + length_s)
            batch, withdrawn = self._batches.extend(device, window.label, span, window.command)
            state = "withdrawn" if withdrawn else "waiting"
            self._db.run(
                "DELETE FROM windows WHERE batch IS NULL AND device = ? AND epoch = ? "
                "AND start_s BETWEEN ? AND ?",
                *(device, session_id, start_s - length_s / 2, start_s + length_s / 2),
            )
        self.add(device, session_id, window.sequence, start_s, batch, state, samples)

    def add(
        self,
        device: str,
        session_id: int,
        sequence: int,
        start_s: float,
        batch: int | None,
        state: WindowState,
        samples: Floats,
    ) -> None:
        window = self._db.one(
            "INSERT INTO windows (device, epoch, sequence, start_s, batch, state) "
            "VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
            *(device, session_id, sequence, start_s, batch, state),
        )
        self._db.run("INSERT INTO samples VALUES (?, ?)", window, samples.astype("<f4").tobytes())

    def label_late(self, batch: Batch) -> int:
        """Give `batch` the unlabelled windows that lie within its span, and count them."""
        if (signal := self._facts.signal) is None or batch.withdrawn:
            return 0
        span, slack_s = batch.span, 0.5 / signal.rate_hz
        joined = self._db.run(
            "UPDATE windows SET batch = ?, state = 'waiting', model = NULL "
            "WHERE batch IS NULL AND device = ? AND epoch = ? AND start_s BETWEEN ? AND ? RETURNING id",
            *(batch.id, batch.device, span.session_id, span.start_s - slack_s),
            span.stop_s - signal.window / signal.rate_hz + slack_s,
        )
        self._facts.revision += len(joined)
        return len(joined)

    def withdraw(self, batch: int) -> int | None:
        """Take a batch out of use. Returns the first model that learned from it, if any did."""
        first = self._db.one("SELECT min(model) FROM windows WHERE batch = ? AND state = 'learned'", batch)
        self._db.run("UPDATE batches SET withdrawn = TRUE WHERE id = ?", batch)
        self._db.run("UPDATE windows SET state = 'withdrawn' WHERE batch = ?", batch)
        self._facts.revision += 1
        return int(first) if first else None

    def load(
        self, state: WindowState, *, models: range | None = None, after: int = 0, limit: int = -1
    ) -> list[StoredSegment]:
        """The oldest `limit` windows in `state` with an id past `after`, joined into segments.

        With `models`, only the windows that went into those models.
        """
        if (signal := self._facts.signal) is None:
            return []
        first, last = (None, None) if models is None else (models.start, models.stop - 1)
        rows = self._db.run(
            "SELECT w.device, w.epoch, batch, model, label, w.start_s, w.id, data FROM windows AS w "
            "JOIN samples ON window = w.id LEFT JOIN batches ON batches.id = batch "
            "WHERE state = ? AND w.id > ? AND (? IS NULL OR model BETWEEN ? AND ?) ORDER BY w.id LIMIT ?",
            *(state, after, first, first, last, limit),
        )
        streams = defaultdict(list)
        for *stream, start_s, window, data in rows:
            streams[tuple(stream)].append((start_s, window, data))
        segments = []
        for (device, session_id, batch, model, label), windows in streams.items():
            for run in _runs(sorted(windows), signal):
                starts_s, ids, parts = zip(*run, strict=True)
                samples = np.frombuffer(bytearray().join(parts), "<f4").reshape(-1, len(signal.channels))
                origin = {"session_id": session_id, "batch": batch, "model": model}
                segments.append(
                    StoredSegment(samples, label, device, starts_s[0], signal=signal, ids=ids, **origin)
                )
        return segments

    def move(self, ids: Sequence[int], state: WindowState, model: int | None = None) -> None:
        self._db.run(
            "UPDATE windows SET state = ?, model = coalesce(?, model) "
            "WHERE id IN (SELECT value FROM json_each(?))",
            *(state, model, msgspec.json.encode(ids).decode()),
        )

    def take_back(self, first_model: int, state: Literal["waiting", "quarantined"]) -> None:
        """Move the labelled windows that went into `first_model` or a later one, and free the others."""
        self._db.run(
            f"UPDATE windows SET state = iif(batch IS NULL, 'spare', ?) WHERE {_USED} AND model >= ?",
            *(state, first_model),
        )
        self._facts.revision += 1

    def erase_learned(self) -> int:
        """Delete every window that has served its purpose, and count them."""
        return self._delete("state IN ('learned', 'spare', 'withdrawn')")

    def make_room(self, limit_bytes: int) -> bool:
        """Drop the least needed windows, oldest first, until the store is within its bound if it can be."""
        while self._db.size_bytes > limit_bytes:
            for state in DROPPED_FIRST:
                oldest = "SELECT id FROM windows WHERE state = ? ORDER BY id LIMIT 64"
                if dropped := self._delete(f"id IN ({oldest})", state):
                    self._facts.count_dropped(state, dropped)
                    break
            else:
                return False
        return True

    def dropped(self) -> dict[str, int]:
        return {state: count for state in DROPPED_FIRST if (count := self._facts.dropped(state))}

    def counts(self) -> dict[str, int]:
        query = "SELECT count(*) FROM windows WHERE state = ?"  # Twice as quick as one GROUP BY.
        return {state: count for state in get_args(WindowState) if (count := self._db.one(query, state))}

    def count(self, state: WindowState, at_most: int) -> int:
        query = "SELECT count(*) FROM (SELECT 1 FROM windows WHERE state = ? LIMIT ?)"
        return int(self._db.one(query, state, at_most))

    def _delete(self, condition: str, *values: object) -> int:
        return len(self._db.run(f"DELETE FROM windows WHERE {condition} RETURNING id", *values))


def _runs(windows: list[_WindowRow], signal: Signal) -> list[list[_WindowRow]]:
    """Split one stream's windows, which are in order, wherever one does not follow on from the last."""
    length_s = signal.window / signal.rate_hz
    slack_s = max(0.5 / signal.rate_hz, RATE_TOLERANCE * length_s)
    runs: list[list[_WindowRow]] = []
    for window in windows:
        if not runs or abs(window[0] - runs[-1][-1][0] - length_s) > slack_s:
            runs.append([])
        runs[-1].append(window)
    return runs

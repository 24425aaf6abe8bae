"""The windows that devices sent, each in one state. docs/formats/store.md draws how they move."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import msgspec
import numpy as np

from cila.messages import Span, Window
from cila.signal import Floats, Signal
from cila_edge.store.batches import Batch, Batches
from cila_edge.store.database import Database

WindowState = Literal["waiting", "unlabelled", "learned", "held", "spare", "quarantined", "withdrawn"]
DROPPED_FIRST: tuple[WindowState, ...] = ("withdrawn", "spare", "unlabelled", "learned")
KEPT_SESSIONS = 256  # For each device. An outbox empties oldest first, so older ones do not come back.
_USED = "state IN ('learned', 'held', 'spare')"


@dataclass(frozen=True)
class Stored:
    id: int
    device: str
    session_id: int
    start_s: float
    batch: int | None
    model: int | None
    label: str | None
    samples: Floats  # (time, channels)


class Windows:
    def __init__(self, db: Database, batches: Batches) -> None:
        self._db, self._batches = db, batches

    @property
    def signal(self) -> Signal | None:
        """What every stored window is a window of."""
        return self._db.get("signal", Signal)

    def unseen(self, device: str, session_id: int, windows: Sequence[Window]) -> list[Window]:
        """Those of `windows` that never came before. From now on they have."""
        mark = self._db.one("SELECT sequence FROM marks WHERE device = ? AND epoch = ?", device, session_id)
        if mark is None:
            self._db.run(
                "DELETE FROM marks WHERE rowid IN "
                "(SELECT rowid FROM marks WHERE device = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                *(device, KEPT_SESSIONS),
            )
        fresh = []
        for window in windows:
            if mark is None or window.sequence > mark:
                fresh.append(window)
                mark = window.sequence
        self._db.run("REPLACE INTO marks VALUES (?, ?, ?)", device, session_id, mark)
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
        row = self._db.run(
            "INSERT INTO windows (device, epoch, sequence, start_s, batch, state) VALUES (?, ?, ?, ?, ?, ?)",
            *(device, session_id, sequence, start_s, batch, state),
        )
        self._db.run("INSERT INTO samples VALUES (?, ?)", row.lastrowid, samples.astype("<f4").tobytes())

    def label_late(self, batch: Batch) -> int:
        """Give `batch` the unlabelled windows that lie within its span, and count them."""
        if (signal := self.signal) is None or batch.withdrawn:
            return 0
        span, slack_s = batch.span, 0.5 / signal.rate_hz
        joined = self._db.run(
            "UPDATE windows SET batch = ?, state = 'waiting', model = NULL "
            "WHERE batch IS NULL AND device = ? AND epoch = ? AND start_s BETWEEN ? AND ?",
            *(batch.id, batch.device, span.session_id, span.start_s - slack_s),
            span.stop_s - signal.window / signal.rate_hz + slack_s,
        ).rowcount
        self._db.increment("revision", joined)
        return joined

    def withdraw(self, batch: int) -> int | None:
        """Take a batch out of use. Returns the first model that learned from it, if any did."""
        first = self._db.one("SELECT min(model) FROM windows WHERE batch = ? AND state = 'learned'", batch)
        self._db.run("UPDATE batches SET withdrawn = TRUE WHERE id = ?", batch)
        self._db.run("UPDATE windows SET state = 'withdrawn' WHERE batch = ?", batch)
        self._db.increment("revision")
        return int(first) if first else None

    def load(
        self, state: WindowState, *, models: range | None = None, after: int = 0, limit: int = -1
    ) -> list[Stored]:
        """The oldest windows in `state` with an id past `after`: of any model, or of those in `models`."""
        if (signal := self.signal) is None:
            return []
        first, last = (None, None) if models is None else (models.start, models.stop - 1)
        rows = self._db.run(
            "SELECT w.id, w.device, w.epoch, w.start_s, batch, model, label, data FROM windows AS w "
            "JOIN samples ON window = w.id LEFT JOIN batches ON batches.id = batch "
            "WHERE state = ? AND w.id > ? AND (? IS NULL OR model BETWEEN ? AND ?) ORDER BY w.id LIMIT ?",
            *(state, after, first, first, last, limit),
        )
        shape = signal.window, len(signal.channels)
        return [
            Stored(
                window,
                device,
                session_id,
                start_s,
                batch,
                model,
                label,
                np.frombuffer(data, "<f4").reshape(shape),
            )
            for window, device, session_id, start_s, batch, model, label, data in rows
        ]

    def move(self, windows: Iterable[Stored], state: WindowState, model: int | None = None) -> None:
        self._db.run(
            "UPDATE windows SET state = ?, model = coalesce(?, model) "
            "WHERE id IN (SELECT value FROM json_each(?))",
            *(state, model, msgspec.json.encode([window.id for window in windows]).decode()),
        )

    def take_back(self, first_model: int, state: Literal["waiting", "quarantined"]) -> None:
        """Move the labelled windows that went into `first_model` or a later one, and free the others."""
        self._db.run(
            f"UPDATE windows SET state = iif(batch IS NULL, 'spare', ?) WHERE {_USED} AND model >= ?",
            *(state, first_model),
        )
        self._db.increment("revision")

    def erase_learned(self) -> int:
        """Delete every window that has served its purpose, and count them."""
        return self._db.run("DELETE FROM windows WHERE state IN ('learned', 'spare', 'withdrawn')").rowcount

    def make_room(self, limit_bytes: int) -> bool:
        """Drop the least needed windows, oldest first, until the store is within its bound if it can be."""
        while self._db.size_bytes > limit_bytes:
            for state in DROPPED_FIRST:
                oldest = "SELECT id FROM windows WHERE state = ? ORDER BY id LIMIT 64"
                if dropped := self._db.run(f"DELETE FROM windows WHERE id IN ({oldest})", state).rowcount:
                    self._db.increment(f"dropped_{state}", dropped)
                    break
            else:
                return False
        return True

    def dropped(self) -> dict[str, int]:
        return {state: count for state in DROPPED_FIRST if (count := self._db.get(f"dropped_{state}", int))}

    def counts(self) -> dict[str, int]:
        query = "SELECT count(*) FROM windows WHERE state = ?"  # Twice as quick as one GROUP BY.
        return {state: count for state in get_args(WindowState) if (count := self._db.one(query, state))}

    def count(self, state: WindowState, at_most: int) -> int:
        return int(
            self._db.one(
                "SELECT count(*) FROM (SELECT 1 FROM windows WHERE state = ? LIMIT ?)", state, at_most
            )
        )

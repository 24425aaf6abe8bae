"""The windows that devices sent, each in one state. docs/formats/store.md draws how they move."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

import msgspec
import numpy as np

from cila.compatibility import RATE_TOLERANCE
from cila.kinds import TAKE_KINDS
from cila.messages import Span, Window
from cila.signal import Floats, Signal
from cila_edge.store.batches import Batch, Batches
from cila_edge.store.checksums import CHECKSUM_BYTES, with_checksum
from cila_edge.store.database import FleetDatabase
from cila_edge.store.edits import Edits
from cila_edge.store.facts import Facts
from cila_edge.store.signals import Signals
from cila_edge.store.takes import StoredTake
from cila_export.gate.segments import StoredSegment

WindowState = Literal[
    "waiting", "unlabelled", "learned", "held", "spare", "quarantined", "unusable", "withdrawn"
]
DROPPED_FIRST: tuple[WindowState, ...] = ("withdrawn", "spare", "unlabelled", "unusable", "learned")
KEPT_SESSIONS = 256  # For each device. An outbox empties oldest first, so older ones do not come back.
_WindowRow = tuple[float, int, bytes]  # Its start, its id and its samples.
_USED = "state IN ('learned', 'held', 'spare')"


class Windows:
    def __init__(
        self, db: FleetDatabase, facts: Facts, signals: Signals, batches: Batches, edits: Edits
    ) -> None:
        self._db, self._facts, self._signals = db, facts, signals
        self._batches, self._edits = batches, edits

    def unseen(self, device: str, session_id: int, windows: Sequence[Window]) -> list[Window]:
        """Those of `windows` that were not uploaded before. They are noted as uploaded."""
        last = self._db.one(
            "SELECT sequence FROM last_uploads WHERE device = ? AND session_id = ?", device, session_id
        )
        if last is None:
            self._db.run(
                "DELETE FROM last_uploads WHERE rowid IN "
                "(SELECT rowid FROM last_uploads WHERE device = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                *(device, KEPT_SESSIONS),
            )
        fresh = []
        for window in windows:
            if last is None or window.sequence > last:
                fresh.append(window)
                last = window.sequence
        self._db.run("REPLACE INTO last_uploads VALUES (?, ?, ?)", device, session_id, last)
        return fresh

    def receive(self, device: str, session_id: int, window: Window, problem: str | None) -> None:
        """Store an uploaded window. A labelled one takes the place of unlabelled ones that it overlaps.

        Its label gets the edits that its device had not heard of. That of a removed class is not stored.
        """
        signal, start_s = window.samples.signal, window.samples.start_s
        length_s = signal.window / signal.rate_hz
        batch = None
        state: WindowState = "unlabelled"
        if window.label is not None:
            span = Span(session_id, start_s, start_s + length_s)
            label = self._edits.current_name(device, window.label)
            batch, withdrawn = self._batches.extend(device, label or window.label, span, window.command)
            # An operator may have given the name of a removed class to a new batch, which then stands.
            if label is None and not self._batches.was_ordered(batch):
                self._batches.remove(batch)
            self._batches.note_learned(batch, window.learned)
            state = "withdrawn" if withdrawn else "waiting"
            self._db.run(
                "DELETE FROM windows WHERE batch IS NULL AND device = ? AND session_id = ? "
                "AND start_s BETWEEN ? AND ?",
                *(device, session_id, start_s - length_s / 2, start_s + length_s / 2),
            )
            if self._batches.is_removed(batch):
                return
        if state != "withdrawn":
            if problem:
                state = "unusable"
            else:
                self._signals.admit(signal)
        segment = StoredSegment(
            window.samples.array, None, device, start_s, signal=signal, session_id=session_id, batch=batch
        )
        self.add(segment, window.sequence, state, problem)

    def add(
        self, window: StoredSegment, sequence: int, state: WindowState, problem: str | None = None
    ) -> None:
        """Store a segment that is one window long."""
        window_id = self._db.one(
            "INSERT INTO windows (device, session_id, sequence, start_s, batch, state, signal, problem) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(window.source, window.session_id, sequence, window.start_s, window.batch, state),
            *(self._signals.id_of(window.signal), problem),
        )
        self._db.run("INSERT INTO samples VALUES (?, ?)", window_id, _as_stored(window.samples))

    def digests(self, device: str) -> set[tuple[str, bytes]]:
        """The label and `digest` of each labelled window of `device` that is in use."""
        rows = self._db.run(
            "SELECT label, substr(data, -?) FROM windows AS w JOIN samples ON window = w.id "
            "JOIN batches ON batches.id = batch "
            "WHERE w.device = ? AND state NOT IN ('withdrawn', 'unusable')",
            *(CHECKSUM_BYTES, device),
        )
        return set(rows)

    def label_late(self, batch: Batch) -> int:
        """Give `batch` the unlabelled windows that lie within its span, and count them."""
        if (signal := self._facts.signal) is None or batch.withdrawn:
            return 0
        span, slack_s = batch.span, 0.5 / signal.rate_hz
        joined = self._db.run(
            "UPDATE windows SET batch = ?, state = iif(state = 'unusable', state, 'waiting'), model = NULL "
            "WHERE batch IS NULL AND device = ? AND session_id = ? AND start_s BETWEEN ? AND ? RETURNING id",
            *(batch.id, batch.device, span.session_id, span.start_s - slack_s),
            span.stop_s - signal.window / signal.rate_hz + slack_s,
        )
        self._facts.revision += len(joined)
        return len(joined)

    def quarantines_of(self, batch: int) -> list[int]:
        """The models with which any of the batch's windows are in quarantine."""
        query = "SELECT DISTINCT model FROM windows WHERE batch = ? AND state = 'quarantined'"
        return [model for (model,) in self._db.run(query, batch)]

    def withdraw(self, batch: int) -> int | None:
        """Take a batch out of use. Returns the first model that learned from it, if any did."""
        first = self._db.one("SELECT min(model) FROM windows WHERE batch = ? AND state = 'learned'", batch)
        self._db.run("UPDATE batches SET withdrawn = TRUE WHERE id = ?", batch)
        self._db.run("UPDATE windows SET state = 'withdrawn' WHERE batch = ?", batch)
        self._facts.revision += 1
        return int(first) if first else None

    def load(
        self,
        state: WindowState,
        *,
        models: range | None = None,
        batch: int | None = None,
        after: int = 0,
        limit: int = -1,
    ) -> list[StoredSegment]:
        """The oldest `limit` windows in `state` with an id past `after`, joined unless they are takes.

        With `models`, only the windows that went into those models, and with `batch` only its own.
        """
        first, last = (None, None) if models is None else (models.start, models.stop - 1)
        rows = self._db.run(
            "SELECT w.device, w.session_id, batch, model, label, signal, w.start_s, w.id, data "
            "FROM windows AS w JOIN samples ON window = w.id LEFT JOIN batches ON batches.id = batch "
            "WHERE state = ? AND w.id > ? AND (? IS NULL OR model BETWEEN ? AND ?) "
            "AND (? IS NULL OR batch = ?) ORDER BY w.id LIMIT ?",
            *(state, after, first, first, last, batch, batch, limit),
        )
        streams = defaultdict(list)
        for *stream, start_s, window, data in rows:
            streams[tuple(stream)].append((start_s, window, self._db.verified(data, f"window {window}")))
        segments = []
        for (device, session_id, its_batch, model, label, signal_id), windows in streams.items():
            signal = self._signals.get(signal_id)
            are_takes = signal.kind in TAKE_KINDS
            kind = StoredTake if are_takes else StoredSegment
            for run in [[each] for each in sorted(windows)] if are_takes else _runs(sorted(windows), signal):
                starts_s, ids, parts = zip(*run, strict=True)
                samples = np.frombuffer(bytearray().join(parts), "<f4").reshape(-1, len(signal.channels))
                origin = {"session_id": session_id, "batch": its_batch, "model": model}
                segments.append(kind(samples, label, device, starts_s[0], signal=signal, ids=ids, **origin))
        return segments

    def move(self, ids: Sequence[int], state: WindowState, model: int | None = None) -> None:
        self._db.run(
            "UPDATE windows SET state = ?, model = coalesce(?, model) "
            "WHERE id IN (SELECT value FROM json_each(?))",
            *(state, model, msgspec.json.encode(ids).decode()),
        )

    def quarantine(self, ids: Sequence[int], model: int) -> None:
        self.move(ids, "quarantined", model)
        self._note_quarantined(model)

    def _note_quarantined(self, first_model: int) -> None:
        """Keep a record that outlasts the quarantine, and ask the operator again about what was accepted."""
        pairs = "SELECT DISTINCT model, batch FROM windows WHERE state = 'quarantined' AND model >= ?"
        for model, batch in self._db.run(pairs, first_model):
            if self._db.run("INSERT OR IGNORE INTO quarantines VALUES (?, ?) RETURNING 1", model, batch):
                self._batches.set_accepted(batch, False)

    def set_aside(self, segment: StoredSegment, problem: str) -> None:
        """Mark a segment as unusable, or as spare if the rest of its batch could be learned."""
        in_use = {"learned", "held", "quarantined"}
        is_remainder = segment.batch is None or in_use & self._batches.get(segment.batch).windows.keys()
        for window in segment.ids:
            self._db.run(
                "UPDATE windows SET state = ?, problem = ? WHERE id = ? AND state != 'withdrawn'",
                *("spare" if is_remainder else "unusable", problem, window),
            )

    def take_back(self, first_model: int, state: Literal["waiting", "quarantined"]) -> list[Batch]:
        """Move the labelled windows that went into `first_model` or a later one, and return their batches."""
        # A quarantine needs its model, so the newest stands in for one that is no longer kept.
        kept = "iif(model IN (SELECT id FROM models), model, (SELECT max(id) FROM models))"
        rows = self._db.run(
            f"UPDATE windows SET state = iif(batch IS NULL, 'spare', ?), model = {kept} "
            f"WHERE {_USED} AND model >= ? RETURNING batch",
            *(state, first_model),
        )
        self._facts.revision += 1
        self._note_quarantined(first_model)
        return [self._batches.get(batch) for batch in sorted({batch for (batch,) in rows if batch})]

    def problems(self) -> dict[str, dict[str, int]]:
        """For each device, how many of its windows are unusable for each reason."""
        found: dict[str, dict[str, int]] = defaultdict(dict)
        query = "SELECT device, problem, count(*) FROM windows WHERE state = 'unusable' GROUP BY 1, 2"
        for device, problem, count in self._db.run(query):
            found[device][problem] = count
        return found

    def damaged(self) -> list[int]:
        return [window for (window,) in self._db.run("SELECT window FROM samples WHERE NOT is_intact(data)")]

    def drop_damaged(self) -> bool:
        """Whether there were any."""
        if damaged := self.damaged():
            with self._db.transaction():
                self._drop("damaged", "SELECT value FROM json_each(?)", msgspec.json.encode(damaged).decode())
                self._db.add_event(
                    f"{len(damaged)} stored windows were damaged, and are dropped; check the disk."
                )
        return bool(damaged)

    def erase_learned(self) -> int:
        """Delete every window that has served its purpose, and count them."""
        return self._delete("state IN ('learned', 'spare', 'withdrawn')")

    def make_room(self, limit_bytes: int) -> bool:
        """Drop the least needed windows, oldest first, until the store is within its bound if it can be."""
        while self._db.size_bytes > limit_bytes:
            for state in DROPPED_FIRST:
                oldest = "SELECT id FROM windows WHERE state = ? ORDER BY id LIMIT 64"
                if self._drop(state, oldest, state):
                    break
            else:
                self._signals.prune()
                return self._db.size_bytes <= limit_bytes
        return True

    def counts(self) -> dict[str, int]:
        query = "SELECT count(*) FROM windows WHERE state = ?"  # Twice as quick as one GROUP BY.
        return {state: count for state in get_args(WindowState) if (count := self._db.one(query, state))}

    def count(self, state: WindowState, at_most: int) -> int:
        query = "SELECT count(*) FROM (SELECT 1 FROM windows WHERE state = ? LIMIT ?)"
        return int(self._db.one(query, state, at_most))

    def _drop(self, reason: str, query: str, *values: object) -> int:
        """Delete the windows whose ids `query` selects, and count them for the operator."""
        if count := self._delete(f"id IN ({query})", *values):
            self._facts.dropped = dict(Counter(self._facts.dropped) + Counter({reason: count}))
        return count

    def _delete(self, condition: str, *values: object) -> int:
        rows = self._db.run(f"DELETE FROM windows WHERE {condition} RETURNING state, batch", *values)
        for state, batch in set(rows):
            self._db.run(
                "UPDATE batches SET dropped_as = ? WHERE id = ? AND dropped_as IS NOT 'learned'", state, batch
            )
        return len(rows)


def digest(samples: Floats) -> bytes:
    """The checksum with which a window of these samples is stored."""
    return _as_stored(samples)[-CHECKSUM_BYTES:]


def _as_stored(samples: Floats) -> bytes:
    return with_checksum(samples.astype("<f4").tobytes())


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

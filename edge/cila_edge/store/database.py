"""The SQLite file that the gateway, its training job and the operator share."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from cila.database import Database
from cila.errors import StateError
from cila.formats import Format
from cila.release import new_signing_key
from cila_edge.store.checksums import CHECKED_COLUMNS, CHECKSUM_BYTES, is_intact, with_checksum
from cila_edge.store.migrations import SCHEMA, to_version_2

FORMAT = Format("store", 2, "use `cila fleet restore` on a backup")
KEPT_EVENTS = 1000
_PRAGMAS = "foreign_keys = ON", "secure_delete = ON", "journal_size_limit = 16000000"
Value = TypeVar("Value")


class DamagedValue(StateError):
    """A stored value does not match its checksum."""


@dataclass(frozen=True)
class Advice:
    """What to do next. A page shows the sentence alone, and a terminal adds the command."""

    text: str
    command: str = ""

    def __str__(self) -> str:
        return f"{self.text} See `{self.command}`." if self.command else self.text


@dataclass(frozen=True)
class Event:
    id: int
    at: float
    text: str  # What happened. It names no command.
    advice: Advice | None

    def __str__(self) -> str:
        return f"{self.text} {self.advice}" if self.advice else self.text


class FleetDatabase(Database):
    """`clock` stamps rows for people to read. No decision depends on it."""

    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        if not path.stat().st_size:  # SQLite would take it for a new database, and delete its journal.
            raise StateError(f"{path} is empty, so the fleet is damaged; {FORMAT.remedy}.")
        super().__init__(path, FORMAT, [_refuse_blank, to_version_2], pragmas=_PRAGMAS)
        self.define(is_intact)
        self.clock = clock

    def encode(self, value: object) -> bytes:
        return with_checksum(msgspec.msgpack.encode(value))

    def decode(self, value: bytes, kind: type[Value]) -> Value:
        return msgspec.msgpack.decode(self.verified(value, "a stored value"), type=kind)

    def verified(self, value: bytes, what: str) -> bytes:
        """`value` without its checksum. `what` names it in the error."""
        if not is_intact(value):
            raise self._damaged(what)
        return value[:-CHECKSUM_BYTES]

    def check_values(self, *, skipping: str = "") -> None:
        """Verify every checksum, except those of the table `skipping`."""
        for table in CHECKED_COLUMNS.keys() - {skipping}:
            for column in CHECKED_COLUMNS[table]:
                if self.one(f"SELECT 1 FROM {table} WHERE {column} NOT NULL AND NOT is_intact({column})"):
                    raise self._damaged(f"a value in {table}.{column}")

    def dated(self, age_s: float) -> float:
        """When something happened that a device says is `age_s` old."""
        now = self.clock()
        return now - min(max(age_s, 0), now)

    def add_event(self, text: str, advice: Advice | None = None) -> None:
        """Keep a line for the operator. The gateway also logs it."""
        parts = (advice.text, advice.command) if advice else (None, None)
        self.run("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", self.clock(), text, *parts)
        self.keep_newest("events", KEPT_EVENTS)

    def events(self, limit: int = KEPT_EVENTS, after: int = 0) -> list[Event]:
        """Newest first."""
        rows = self.run("SELECT * FROM events WHERE id > ? ORDER BY id DESC LIMIT ?", after, limit)
        return [
            Event(event, at, text, Advice(advice, command) if advice else None)
            for event, at, text, advice, command in rows
        ]

    def keep_newest(self, table: str, rows: int, sparing: str = "FALSE") -> None:
        self.run(
            f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ? AND NOT ({sparing})",
            rows,
        )

    def _damaged(self, what: str) -> DamagedValue:
        return DamagedValue(f"{self.path} is damaged: {what} does not match its checksum; {FORMAT.remedy}.")


def new_store() -> bytes:
    """The file of a new fleet, with its own signing key."""

    def create_tables(db: Database) -> None:
        db.run_script(SCHEMA)
        key = with_checksum(msgspec.msgpack.encode(new_signing_key()))
        db.run("INSERT INTO facts VALUES ('signing_key', ?)", key)

    # schema.sql has today's tables, so the later migrations have nothing to do.
    with closing(Database(None, FORMAT, [create_tables, lambda _: None])) as db:
        return db.as_bytes()


def _refuse_blank(db: Database) -> None:
    """A store is written whole, so one without tables has lost them."""
    raise FORMAT.damaged(db.path)

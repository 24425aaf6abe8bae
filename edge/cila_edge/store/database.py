"""The SQLite file that the gateway, its training job and the operator share."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

import msgspec

from cila.database import Database
from cila.formats import Format
from cila.release import new_signing_key

FORMAT = Format("store", 1, "use `cila fleet restore` on a backup")
KEPT_EVENTS = 1000
_PRAGMAS = "foreign_keys = ON", "secure_delete = ON", "journal_size_limit = 16000000"
Value = TypeVar("Value")


@dataclass(frozen=True)
class Event:
    id: int
    at: float
    text: str


class FleetDatabase(Database):
    """`clock` stamps rows for people to read. No decision depends on it."""

    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        super().__init__(path, FORMAT, [_create_tables], pragmas=_PRAGMAS)
        self.clock = clock

    def encode(self, value: object) -> bytes:
        return msgspec.msgpack.encode(value)

    def decode(self, data: bytes, kind: type[Value]) -> Value:
        return msgspec.msgpack.decode(data, type=kind)

    def add_event(self, text: str) -> None:
        """Keep a line for the operator. The gateway also logs it."""
        self.run("INSERT INTO events (at, text) VALUES (?, ?)", self.clock(), text)
        self.keep_newest("events", KEPT_EVENTS)

    def events(self, limit: int = KEPT_EVENTS, after: int = 0) -> list[Event]:
        """Newest first."""
        rows = self.run("SELECT * FROM events WHERE id > ? ORDER BY id DESC LIMIT ?", after, limit)
        return [Event(*row) for row in rows]

    def keep_newest(self, table: str, rows: int, sparing: str = "FALSE") -> None:
        self.run(
            f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ? AND NOT ({sparing})",
            rows,
        )


def _create_tables(db: Database) -> None:
    db.run_script((files(__package__) / "schema.sql").read_text())
    db.run("INSERT INTO facts VALUES ('signing_key', ?)", msgspec.msgpack.encode(new_signing_key()))

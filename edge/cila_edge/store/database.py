"""The SQLite file that the gateway, its training job and the operator share."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cila.errors import StateError
from cila.formats import Format
from cila.release import new_signing_key

FORMAT = Format("store", 1, "use `cila fleet restore` on a backup")
KEPT_EVENTS = 1000
Value = TypeVar("Value")


@dataclass(frozen=True)
class Event:
    id: int
    at: float
    text: str


class Database:
    """One connection, for one thread. `clock` stamps rows for people to read; nothing is decided by it."""

    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self.path, self.clock = path, clock
        path.touch(0o600)  # It holds the keys. SQLite gives its journal the same mode.
        with self._plain_errors():
            self._connection = sqlite3.connect(path, timeout=10, isolation_level=None)
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._connection.close()

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        with self._plain_errors():
            return self._connection.execute(sql, values)

    def one(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(sql, *values).fetchall()
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """All or nothing, and on the disk when it ends. An inner one joins the outer."""
        if self._connection.in_transaction:
            yield
            return
        with self._plain_errors(), self._connection:
            self.run("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    @contextmanager
    def casual_transaction(self) -> Iterator[None]:
        """For what a power cut may lose. It spares an SD card a flush every second."""
        self.run("PRAGMA synchronous = NORMAL")
        try:
            with self.transaction():
                yield
        finally:
            self.run("PRAGMA synchronous = FULL")

    def get(self, name: str, kind: type[Value]) -> Value | None:
        data = self.one("SELECT value FROM facts WHERE name = ?", name)
        return None if data is None else msgspec.msgpack.decode(data, type=kind)

    def set(self, name: str, value: object) -> None:
        self.run("REPLACE INTO facts VALUES (?, ?)", name, msgspec.msgpack.encode(value))

    def increment(self, name: str, by: int = 1) -> int:
        self.set(name, total := (self.get(name, int) or 0) + by)
        return total

    def tell(self, text: str) -> None:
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

    @property
    def version(self) -> int:
        """Changes whenever another connection has written."""
        return int(self.one("PRAGMA data_version"))

    @property
    def size_bytes(self) -> int:
        pages = self.one("PRAGMA page_count") - self.one("PRAGMA freelist_count")
        return int(pages * self.one("PRAGMA page_size"))

    def _prepare(self) -> None:
        for pragma in "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON":
            self.run(f"PRAGMA {pragma}")
        self.run("PRAGMA journal_size_limit = 16000000")
        if not self.one("PRAGMA user_version"):
            with self.transaction():
                if not self.one("PRAGMA user_version"):  # Another process may have been quicker.
                    for statement in (files(__package__) / "schema.sql").read_text().split(";"):
                        self.run(statement)
                    self.set("signing_key", new_signing_key())
                    self.run(f"PRAGMA user_version = {FORMAT.version}")
        FORMAT.check_version(self.one("PRAGMA user_version"), self.path)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise StateError(f"{self.path}: {error}; check that its disk works and has room.") from error
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:  # Its other kinds mean a mistake in the SQL.
                raise
            raise StateError(f"{self.path}: {error}; use `cila fleet restore` on a backup.") from error

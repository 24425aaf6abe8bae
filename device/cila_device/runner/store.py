"""What a runner must not lose, in one SQLite file that one process holds."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from cila.errors import StateError
from cila.formats import Format

FORMAT = Format("runner store", 1, "move it away to start afresh")
_SCHEMA = f"""
BEGIN;
CREATE TABLE outbox (sequence INTEGER PRIMARY KEY AUTOINCREMENT, epoch INTEGER, window BLOB);
CREATE TABLE outbox_size AS SELECT 0 AS windows, 0 AS bytes;
CREATE TRIGGER queued AFTER INSERT ON outbox BEGIN
    UPDATE outbox_size SET windows = windows + 1, bytes = bytes + length(new.window);
END;
CREATE TRIGGER acknowledged AFTER DELETE ON outbox BEGIN
    UPDATE outbox_size SET windows = windows - 1, bytes = bytes - length(old.window);
END;
CREATE TABLE lessons (mark TEXT, windows BLOB, command INTEGER);
CREATE TABLE commands (command INTEGER UNIQUE, windows INTEGER);
CREATE TABLE chunks (digest BLOB, offset INTEGER, data BLOB, UNIQUE (digest, offset));
CREATE TABLE running AS SELECT x'' AS release;
PRAGMA user_version = {FORMAT.version};
COMMIT;
"""


class Store:
    """With no `path` it lives in memory. Unless `flush` is off, a commit survives a power cut."""

    def __init__(self, path: Path | None = None, *, flush: bool = True) -> None:
        self._path = path
        if path:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
        self._database = sqlite3.connect(path or ":memory:", timeout=0, isolation_level=None)
        try:
            self._database.executescript(f"""
                PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA cache_size = -256;
                PRAGMA wal_autocheckpoint = 256; PRAGMA synchronous = {"FULL" if flush else "OFF"};
            """)
            [(version,)] = self._database.execute("PRAGMA user_version")
            FORMAT.check_version(version, path)
            if not version:  # Opening writes nothing otherwise, so that a runner starts on a full disk.
                self._database.executescript(_SCHEMA)
        except sqlite3.Error as error:
            self._database.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise StateError(f"Another runner is using {path}; give each its own --state.") from error
            raise StateError(f"{path} cannot be opened ({error}); make room, or move it away.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def read(self, query: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise StateError(
                f"{self._path} cannot be read ({error}); move it away to start afresh."
            ) from error

    def write(self, statement: str, *values: object) -> None:
        with self.writing() as database:
            database.execute(statement, values)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, or part of the one around it. A failure is an `OSError` and changes nothing."""
        if self._database.in_transaction:
            yield self._database
            return
        try:
            with self._database:
                self._database.execute("BEGIN")
                yield self._database
        except sqlite3.DatabaseError as error:
            raise OSError(f"cannot write {self._path}: {error}") from error

"""What a runner must not lose, in one SQLite file that one process holds.

SQLite notices damage to its own structure, but not inside a value. So rows of windows carry a checksum,
and a release is checked against its signed manifest.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from cila.database import Database, DatabaseBusy, DiskError
from cila.errors import CilaError, StateError
from cila.formats import Format
from cila_device.damage import set_aside

Value = TypeVar("Value")


class _Damaged(StateError):
    """SQLite cannot make sense of the file."""


class _StoreFormat(Format):
    def damaged(self, name: object) -> StateError:
        return _Damaged(*super().damaged(name).args)


FORMAT = _StoreFormat("runner store", 3, "move it away to start afresh")
_VERSION_1 = """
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
"""
_VERSION_2 = """
ALTER TABLE outbox ADD command INTEGER;
ALTER TABLE outbox ADD checksum INTEGER;
ALTER TABLE lessons ADD checksum INTEGER;
ALTER TABLE lessons ADD unusable INTEGER DEFAULT 0;
CREATE TABLE damaged (origin TEXT, data BLOB);
"""
_VALUE_TABLES = "alerts", "costs", "unfamiliar", "excerpts", "normal"  # For `get` and `put`.
_VERSION_3 = """
ALTER TABLE commands ADD learned INTEGER;
CREATE TRIGGER relabelled AFTER UPDATE OF window ON outbox BEGIN
    UPDATE outbox_size SET bytes = bytes + length(new.window) - length(old.window);
END;
""" + "".join(
    f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, value BLOB, checksum INTEGER);" for table in _VALUE_TABLES
)
_MIGRATIONS = [partial(Database.run_script, script=each) for each in (_VERSION_1, _VERSION_2, _VERSION_3)]
_PRAGMAS = "cache_size = -256", "wal_autocheckpoint = 256"
_TABLES = "outbox", "lessons", "commands", "chunks", "running", "damaged", *_VALUE_TABLES


def packed(value: object) -> bytes:
    return msgspec.msgpack.encode(value)


def checksum(number: int, data: bytes) -> int:
    """Of a row: its windows, and the session or lesson that they belong to."""
    return zlib.crc32(data, zlib.crc32(str(number).encode()))


class Store:
    """With no `path` it lives in memory. Unless `flush` is off, a commit survives a power cut.

    Whatever is damaged is set aside, and `damage` then says so.
    """

    def __init__(self, path: Path | None = None, *, flush: bool = True) -> None:
        self.damage = ""
        self._path, self._flush = path, flush
        self._depth = 0  # Of nested transactions.
        try:
            self._open()
        except _Damaged:
            self._rebuild()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def read(self, query: str, *values: object) -> list[Any]:
        try:
            return self._database.run(query, *values)
        except _Damaged:
            if self._depth:
                raise
        self._database.close()
        self._rebuild()
        return self._database.run(query, *values)

    def write(self, statement: str, *values: object) -> None:
        with self.writing():
            self._database.run(statement, *values)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, or part of the one around it. A failure is an `OSError` and changes nothing."""
        self._depth += 1
        try:
            with self._database.transaction():
                yield
        except DiskError as error:  # It is a CilaError too, and a runner would never try that again.
            raise OSError(str(error)) from error
        except _Damaged as error:
            if self._depth > 1:
                raise
            self._database.close()
            self._rebuild()
            raise OSError("a write met a damaged part of the store") from error
        finally:
            self._depth -= 1

    def get(self, table: str, key: int, kind: type[Value]) -> Value | None:
        return self.decode(table, key, "id, value", kind)

    def put(self, table: str, key: int, value: object) -> None:
        """Store `value` for `get`. None deletes it."""
        if value is None:
            self.write(f"DELETE FROM {table} WHERE id = ?", key)
        else:
            data = packed(value)
            self.write(f"REPLACE INTO {table} VALUES (?, ?, ?)", key, data, checksum(key, data))

    def erase_deleted(self) -> None:
        """Deleted rows linger in free pages and in the log, until the file is written anew."""
        try:
            self.read("VACUUM")
            self.read("PRAGMA wal_checkpoint(TRUNCATE)")
        except DiskError as error:
            raise OSError(str(error)) from error

    def decode(self, table: str, rowid: int, columns: str, kind: type[Value]) -> Value | None:
        """The value in a row, or None if it is damaged; then the row moves to the table `damaged`.

        `columns` names the two that its checksum covers. Rows from version 1 have no checksum.
        """
        for number, data, stored in self.read(
            f"SELECT {columns}, checksum FROM {table} WHERE rowid = ?", rowid
        ):
            with suppress(ValueError, TypeError, CilaError):
                if stored in (None, checksum(number, data)):
                    return msgspec.msgpack.decode(data, type=kind)
            with self.writing():
                self.write("INSERT INTO damaged VALUES (?, ?)", table, data)
                self.write(f"DELETE FROM {table} WHERE rowid = ?", rowid)
            what = "entries" if table in _VALUE_TABLES else "windows"
            self.damage = f"{self._path} has damaged {what} in its {table}; they are kept, but not used."
        return None

    def _open(self) -> None:
        try:
            self._database = Database(
                self._path, FORMAT, _MIGRATIONS, exclusive=True, durable=self._flush, pragmas=_PRAGMAS
            )
        except DatabaseBusy as error:
            raise StateError(f"Another runner is using {self._path}; give each its own --state.") from error
        try:
            self._database.check_structure()
        except StateError:
            self._database.close()
            raise

    def _rebuild(self) -> None:
        """Start a new file with the rows that can still be read from the damaged one."""
        assert self._path
        kept = set_aside(self._path)
        with suppress(FileNotFoundError):
            Path(f"{self._path}-wal").rename(f"{kept}-wal")
        self._open()
        with self._database.transaction():
            for table in _TABLES:
                # A row may come twice, and `running` starts out with an empty row.
                verb = "REPLACE" if table == "running" else "INSERT OR IGNORE"
                for row in _readable_rows(kept, table):
                    places = ", ".join("?" * len(row))
                    self._database.run(
                        f"{verb} INTO {table} ({', '.join(row.keys())}) VALUES ({places})", *row
                    )
        self.damage = (
            f"{self._path} is damaged, so what could be read was copied. The old file is {kept.name}."
        )


def _readable_rows(path: Path, table: str) -> Iterator[sqlite3.Row]:
    """A scan stops at a damaged page, so the table is scanned from both ends."""
    required = 3 if table == "commands" else 4  # Only the columns that later versions added may be empty.
    for order in "ASC", "DESC":
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as old:
            old.row_factory = sqlite3.Row
            rows = old.execute(f"SELECT rowid AS rowid, * FROM {table} ORDER BY rowid {order}")
            yield from (row for row in rows if None not in row[:required])

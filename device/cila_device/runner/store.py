"""What a runner must not lose, in one SQLite file that one process holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from cila.database import Database, DatabaseBusy, DiskError
from cila.errors import StateError
from cila.formats import Format

FORMAT = Format("runner store", 1, "move it away to start afresh")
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
_MIGRATIONS = [lambda database: database.run_script(_VERSION_1)]
_PRAGMAS = "cache_size = -256", "wal_autocheckpoint = 256"


class Store:
    """With no `path` it lives in memory. Unless `flush` is off, a commit survives a power cut."""

    def __init__(self, path: Path | None = None, *, flush: bool = True) -> None:
        try:
            self._database = Database(
                path, FORMAT, _MIGRATIONS, exclusive=True, durable=flush, pragmas=_PRAGMAS
            )
        except DatabaseBusy as error:
            raise StateError(f"Another runner is using {path}; give each its own --state.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def read(self, query: str, *values: object) -> list[Any]:
        return self._database.run(query, *values)

    def write(self, statement: str, *values: object) -> None:
        with self.writing():
            self._database.run(statement, *values)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, or part of the one around it. A failure is an `OSError` and changes nothing."""
        try:
            with self._database.transaction():
                yield
        except DiskError as error:  # It is a CilaError too, and a runner would never try that again.
            raise OSError(str(error)) from error

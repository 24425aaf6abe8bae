"""A SQLite file with a format version, migrations, transactions and errors that a user can act on."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cila.errors import StateError
from cila.formats import Format

Migration = Callable[["Database"], None]


class DiskError(StateError, OSError):
    """The disk is full or failing. Nothing was changed, so the same call can be tried again."""


class DatabaseBusy(DiskError):
    """Another process holds the database."""


class Database:
    """One connection, for one thread. With no `path`, the database lives in memory.

    `migrations[n]` turns version n into version n + 1, so the first one creates the tables. A database
    that is up to date is opened without a write, which lets a program start on a full disk.

    An `exclusive` database belongs to this process until it is closed. Unless `durable` is off, a commit
    survives a power cut. `pragmas` are further settings, such as "cache_size = -256".
    """

    def __init__(
        self,
        path: Path | None,
        file_format: Format,
        migrations: Sequence[Migration],
        *,
        exclusive: bool = False,
        durable: bool = True,
        pragmas: Iterable[str] = (),
    ) -> None:
        assert len(migrations) == file_format.version, "each version needs one migration"
        self.path, self._format = path, file_format
        self._synchronous = "FULL" if durable else "OFF"
        if path and not path.exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)  # SQLite gives its journal the same mode.
        with self._plain_errors():
            timeout_s = 0 if exclusive else 10
            self._connection = sqlite3.connect(path or ":memory:", timeout_s, isolation_level=None)
        try:
            self.run(f"PRAGMA locking_mode = {'EXCLUSIVE' if exclusive else 'NORMAL'}")
            for pragma in "journal_mode = WAL", f"synchronous = {self._synchronous}", *pragmas:
                self.run(f"PRAGMA {pragma}")
            self._migrate(migrations)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def run(self, sql: str, *values: object) -> list[Any]:
        """Execute one statement, and return all its rows."""
        with self._plain_errors():
            return self._connection.execute(sql, values).fetchall()

    def one(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    def run_script(self, script: str) -> None:
        """Execute several statements. Unlike sqlite3's `executescript`, it stays within a transaction."""
        statement = ""
        for part in script.split(";"):
            statement += part + ";"
            if sqlite3.complete_statement(statement):  # A trigger has semicolons inside it.
                self.run(statement)
                statement = ""

    @contextmanager
    def transaction(self, *, write: bool = True, flush: bool = True) -> Iterator[None]:
        """All or nothing. An inner transaction joins the outer one.

        With `flush` off, a power cut may lose it. That spares an SD card where the data is soon replaced.
        """
        if self._connection.in_transaction:
            yield
            return
        if not flush:
            self.run("PRAGMA synchronous = NORMAL")
        try:
            with self._plain_errors(), self._connection:
                self.run("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
        finally:
            if not flush:
                self.run(f"PRAGMA synchronous = {self._synchronous}")

    def define(self, function: Callable[[Any], Any]) -> None:
        """Let SQL call a function of one argument, by its own name."""
        self._connection.create_function(function.__name__, 1, function, deterministic=True)

    def as_bytes(self) -> bytes:
        """The whole database, as its file would hold it."""
        return self._connection.serialize()

    def check_structure(self) -> None:
        """Read every page, and refuse broken tables or indexes. SQLite cannot see damage inside a value."""
        if self.one("PRAGMA integrity_check(1)") != "ok":
            raise self._format.damaged(self.path)

    @property
    def size_bytes(self) -> int:
        pages = self.one("PRAGMA page_count") - self.one("PRAGMA freelist_count")
        return int(pages * self.one("PRAGMA page_size"))

    def _migrate(self, migrations: Sequence[Migration]) -> None:
        version = self.one("PRAGMA user_version")
        self._format.check_version(version, self.path)
        if version == self._format.version:
            return
        with self.transaction():
            version = self.one("PRAGMA user_version")  # Another process may have migrated it meanwhile.
            if version < 0 or (version == 0 and self.one("SELECT count(*) FROM sqlite_schema")):
                raise self._format.damaged(self.path)
            for migration in migrations[version:]:
                migration(self)
            self.run(f"PRAGMA user_version = {self._format.version}")

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:  # SQLite's message quotes a damaged schema.
            raise self._format.damaged(self.path) from error
        except sqlite3.DatabaseError as error:
            # An error with no code is Python's own, such as for text that is not UTF-8.
            match getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF:
                case _ if isinstance(error, sqlite3.ProgrammingError | sqlite3.IntegrityError):
                    raise
                case sqlite3.SQLITE_BUSY:
                    raise DatabaseBusy(f"Another process is using {self.path}; try again.") from error
                case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_ERROR:
                    raise self._format.damaged(self.path) from error
            raise DiskError(f"{self.path}: {error}; check that its disk works and has room.") from error

"""The learner's states, each in a folder of its own. The store lists those that the gateway wrote."""

import hashlib
import secrets
import shutil
from pathlib import Path

from cila.database import Database
from cila.errors import StateError

STATES_FOLDER = "states"


def files_of(state: Path) -> list[Path]:
    return sorted(state.glob("[!.]*.safetensors"))


def digest_of(state: Path) -> bytes:
    digest = hashlib.sha256()
    for path in files_of(state):
        digest.update(path.read_bytes())
    return digest.digest()


class States:
    """Only the holder of `Store.training` may add or remove one."""

    def __init__(self, db: Database, folder: Path) -> None:
        self._db, self.folder = db, folder

    def reserve(self) -> Path:
        """A new folder's path. It is listed before it is written, so that a killed job leaves no orphan."""
        self._db.run("INSERT INTO states VALUES (?, NULL)", name := secrets.token_hex(8))
        return self.folder / name

    def note_written(self, state: Path) -> None:
        self._db.run("UPDATE states SET digest = ? WHERE name = ?", digest_of(state), state.name)

    def is_intact(self, state: Path) -> bool:
        return bool(
            self._db.one("SELECT digest = ? FROM states WHERE name = ?", digest_of(state), state.name)
        )

    def check(self, state: Path) -> None:
        if not self.is_intact(state):
            raise StateError(
                f"{state} is damaged or missing; use `cila fleet rollback`, or restore a backup."
            )

    def remove_unused(self) -> None:
        """Anything else in the folder is not the gateway's, and stays."""
        for (name,) in self._db.run("SELECT name FROM states EXCEPT SELECT state FROM models"):
            if (self.folder / name).exists():
                shutil.rmtree(self.folder / name)
            self._db.run("DELETE FROM states WHERE name = ?", name)

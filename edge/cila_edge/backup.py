"""A fleet's folder as one private zip file, and back."""

import os
import shutil
import tempfile
import zipfile
from pathlib import Path

from cila.errors import InputError, StateError
from cila_edge.settings import SETTINGS_FILE
from cila_edge.store import STORE_FILE, Store


def back_up(store: Store, archive: Path) -> None:
    """The store as of one moment, with its states, settings and broker logins. The gateway may be running."""
    if archive.exists() and not _is_backup(archive):
        raise InputError(f"{archive} exists and is not a backup; choose another name.")
    archive.parent.mkdir(parents=True, exist_ok=True)
    # Beside the archive, since a Pi's temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=archive.parent, prefix=".cila-") as scratch, store.training():
        copy, draft, folder = Path(scratch, STORE_FILE), Path(scratch, "draft.zip"), store.folder
        store.db.run("VACUUM INTO ?", str(copy.resolve()))
        draft.touch(0o600)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", strict_timestamps=False) as bundle:
                bundle.write(copy, STORE_FILE)
                for path in (
                    *folder.glob(SETTINGS_FILE),
                    *folder.glob("states/**/*"),
                    *folder.glob("broker/**/*"),
                ):
                    name = path.relative_to(folder)
                    if (
                        path.is_file()
                        and name.parts[:2] != ("broker", "run")
                        and not path.name.startswith(".")
                    ):
                        bundle.write(path, name)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(archive)


def restore(archive: Path, folder: Path) -> None:
    """Unpack into a `folder` that is new or empty. It appears whole or not at all."""
    if not _is_backup(archive):
        raise InputError(f"{archive} is not a backup; make one with `cila fleet backup`.")
    if any(folder.glob("*")):
        raise StateError(f"{folder} is not empty; move it aside, or name another with --fleet.")
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix=".cila-"))
    try:
        with zipfile.ZipFile(archive) as bundle:
            bundle.extractall(draft)
        for path in draft.rglob("*"):
            path.chmod(0o700 if path.is_dir() else 0o600)
        with Store(draft) as store, store.db.transaction():
            store.facts.restored_at_counter = store.facts.counter
            store.db.add_event(f"Restored from {archive}.")
        os.sync()
        draft.replace(folder)
    except zipfile.BadZipFile as error:
        raise StateError(f"{archive} is damaged ({error}); use an earlier backup.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _is_backup(archive: Path) -> bool:
    try:
        with zipfile.ZipFile(archive) as bundle:
            return STORE_FILE in bundle.namelist()
    except zipfile.BadZipFile:
        return False

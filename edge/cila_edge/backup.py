"""A fleet's folder as one private zip file, and back."""

import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from cila.errors import InputError, StateError
from cila_edge.settings import SETTINGS_FILE
from cila_edge.store import STORE_FILE, Store
from cila_edge.store.states import files_of

# zipfile has no one error for a damaged file.
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError


def back_up(store: Store, archive: Path) -> None:
    """The store as of one moment, with its states, settings and broker logins. The gateway may be running.

    It replaces only an earlier backup of the same fleet, and only once the fleet is found undamaged.
    """
    archive.parent.mkdir(parents=True, exist_ok=True)
    if archive.exists():
        _check_replaceable(archive, store)
    with _scratch_beside(archive) as scratch, store.training():
        store.check()
        copy, draft = Path(scratch, STORE_FILE), Path(scratch, "draft.zip")
        store.db.run("VACUUM INTO ?", str(copy.resolve()))
        draft.touch(0o600)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", strict_timestamps=False) as bundle:
                bundle.write(copy, STORE_FILE)
                for path in _other_files(store):
                    bundle.write(path, path.relative_to(store.folder))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(archive)


def restore(archive: Path, folder: Path) -> None:
    """Unpack into a `folder` that is new or empty. It appears whole or not at all."""
    if any(folder.glob("*")):
        raise StateError(f"{folder} is not empty; move it aside, or name another with --fleet.")
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _scratch_beside(folder) as scratch:
        (draft := Path(scratch, "fleet")).mkdir(0o700)
        _unpack(archive, draft)
        for path in draft.rglob("*"):
            path.chmod(0o700 if path.is_dir() else 0o600)
        try:
            with Store(draft) as store, store.db.transaction():
                store.check()
                store.facts.restored_at_counter = store.facts.counter
                store.db.add_event(f"Restored from {archive}.")
        except StateError as error:
            cause = str(error).replace(f"{draft}/", "its ").partition(";")[0]
            raise StateError(f"{archive} cannot be restored: {cause}; try another backup.") from error
        os.sync()
        draft.replace(folder)


def _other_files(store: Store) -> Iterator[Path]:
    yield from store.folder.glob(SETTINGS_FILE)
    for state in store.models.state_folders().values():
        yield from files_of(state)
    broker = store.folder / "broker"
    for path in broker.rglob("[!.]*"):
        if path.is_file() and not path.is_relative_to(broker / "run"):
            yield path


def _check_replaceable(archive: Path, store: Store) -> None:
    try:
        with _scratch_beside(archive) as scratch:
            _unpack(archive, Path(scratch), [STORE_FILE])
            with Store(Path(scratch)) as earlier:
                is_own = earlier.topics == store.topics
    except StateError as error:
        raise InputError(f"{archive} exists, and is damaged or not a backup; choose another name.") from error
    if not is_own:
        raise InputError(f"{archive} is the backup of another fleet; choose another name.")


def _unpack(archive: Path, folder: Path, names: list[str] | None = None) -> None:
    try:
        with zipfile.ZipFile(archive) as bundle:
            bundle.getinfo(STORE_FILE)
            bundle.extractall(folder, names)
    except _ZIP_ERRORS as error:
        raise StateError(f"{archive} is damaged, or is not a backup; try another backup.") from error


def _scratch_beside(path: Path) -> tempfile.TemporaryDirectory[str]:
    """On the same disk, so that a rename is atomic. A Pi's own temporary folder may also be in memory."""
    return tempfile.TemporaryDirectory(dir=path.parent, prefix=".cila-")

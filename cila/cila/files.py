"""Writing files so that a power cut leaves the old contents or the new, and no writer undoes another."""

import fcntl
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes | Iterable[bytes], *, private: bool = False) -> None:
    """Replace `path` with `data` or its pieces, durably. Only its owner can read a private file."""
    with _draft(path, data, private) as draft:
        draft.replace(path)


def read_or_create(path: Path, make: Callable[[], bytes]) -> bytes:
    """The contents of a private file. If several processes make it at once, the first one wins."""
    if not path.exists():
        with _draft(path, make(), private=True) as draft, suppress(FileExistsError):
            path.hardlink_to(draft)
    return path.read_bytes()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for other processes that read, change and replace a file in `folder`, made if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _draft(path: Path, data: bytes | Iterable[bytes], private: bool) -> Iterator[Path]:
    """A whole copy of `data` beside `path`. Any name that it is given meanwhile is made durable."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        draft.touch(0o600 if private else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
        _sync(draft)
        yield draft
    finally:
        draft.unlink(missing_ok=True)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

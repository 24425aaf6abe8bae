"""Stored files: each says which format it has, and a power cut leaves its old contents or its new."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cila.errors import StateError


@dataclass(frozen=True)
class Versioned:
    """The one field that every version of every format has, so that it can be decoded first."""

    format: int

    def check(self, newest: int, name: str) -> None:
        if self.format > newest:
            raise StateError(f"{name} has format {self.format}, from a later Cila; upgrade to open it.")


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace `path` with `data`, durably. Only its owner can read a private file."""
    with _draft(path, data, private) as draft:
        draft.replace(path)


def read_or_create(path: Path, make: Callable[[], bytes]) -> bytes:
    """The contents of a private file. If several processes make it at once, the first one wins."""
    if not path.exists():
        with _draft(path, make(), private=True) as draft, suppress(FileExistsError):
            path.hardlink_to(draft)
    return path.read_bytes()


@contextmanager
def _draft(path: Path, data: bytes, private: bool) -> Iterator[Path]:
    """A whole copy of `data` beside `path`. Any name that it is given meanwhile is made durable."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        draft.touch(0o600 if private else 0o666, exist_ok=False)
        draft.write_bytes(data)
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

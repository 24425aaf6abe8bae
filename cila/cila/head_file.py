"""The file that holds a head's lessons. docs/formats/head.md has the layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from cila.errors import CilaError, StateError
from cila.files import write_atomically
from cila.formats import Format
from cila.signal import Signal

FORMAT = Format("head", 2, "teach a new one with `cila teach`")


class DamagedHead(StateError):
    """A file is damaged or is no head at all, as opposed to being of a later version or another signal."""


@dataclass(frozen=True)
class Lesson:
    label: str
    window: bytes  # Little-endian float32, shaped (channels, window).
    number: int


class _Preamble(msgspec.Struct):
    """The fields that every version starts with. Version 1 has no checksum."""

    format: int
    checksum: str = ""


class StoredHead(msgspec.Struct, frozen=True):
    signal: Signal
    idempotency_key: str = msgspec.field(name="mark")
    lessons: list[Lesson]

    def __post_init__(self) -> None:
        """This is all that can show damage in version 1."""
        for lesson in self.lessons:
            values = np.frombuffer(lesson.window, "<f4")
            if len(values) != len(self.signal.channels) * self.signal.window or not np.isfinite(values).all():
                raise ValueError("a lesson is not a window of finite values")

    @classmethod
    def read(cls, path: Path) -> Self:
        data = path.read_bytes()
        with _as_damage(path):
            preamble = msgspec.msgpack.decode(data, type=_Preamble)
            FORMAT.verify(data, path)
        FORMAT.check_version(preamble.format, path)
        with _as_damage(path):
            if preamble.format != 1 and not preamble.checksum.startswith(FORMAT.blank_checksum.rstrip("?")):
                raise ValueError("the checksum is missing")
            return msgspec.msgpack.decode(data, type=cls)

    def write(self, path: Path) -> None:
        """Replace the head at `path`. Any other file there is refused, and stays as it is."""
        try:
            if path.exists() and path.stat().st_size:
                self.read(path)
        except DamagedHead as error:
            raise DamagedHead(
                f"{path} is damaged, or is not a Cila head, so it was not overwritten; name another file."
            ) from error
        preamble = _Preamble(FORMAT.version, FORMAT.blank_checksum)
        data = msgspec.msgpack.encode(
            msgspec.to_builtins(preamble) | msgspec.to_builtins(self, builtin_types=[bytes])
        )
        write_atomically(path, FORMAT.with_checksum(data), private=True)


@contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError, CilaError) as error:
        raise DamagedHead(str(FORMAT.damaged(path))) from error

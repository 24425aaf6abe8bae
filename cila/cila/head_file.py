"""The file that holds a head's lessons. docs/formats/head.md has the layout."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from cila.centres import Centres
from cila.errors import CilaError, StateError
from cila.files import write_atomically
from cila.formats import Format
from cila.labels import label_key, spelled
from cila.signal import Signal

FORMAT = Format("head", 2, "teach a new one with `cila teach`")
_EMPTY_ARRAY, _LONG_ARRAY = b"\x90", b"\xdd"  # In MessagePack. A 32-bit length follows the second.


class DamagedHead(StateError):
    """A file is damaged or is no head at all, as opposed to being of a later version or another signal."""


@dataclass(frozen=True)
class Lesson:
    label: str
    window: bytes  # Little-endian float32, shaped (channels, window).
    number: int


class StoredNormal(msgspec.Struct, frozen=True):
    """`rows` is little-endian float32: the deviations, and then the mean of each centre."""

    capacity: int
    counts: list[float]
    scatters: list[float]
    rows: bytes

    @classmethod
    def of(cls, centres: Centres) -> Self:
        rows = np.vstack([centres.deviations, centres.means]).astype("<f4").tobytes()
        return cls(
            centres.capacity, list(map(float, centres.counts)), list(map(float, centres.scatters)), rows
        )

    def centres(self) -> Centres:
        rows = np.frombuffer(self.rows, "<f4").reshape(1 + len(self.counts), -1).copy()
        return Centres(rows[0], self.capacity, rows[1:], [*self.counts], [*self.scatters])


class _Preamble(msgspec.Struct):
    """The fields that every version starts with. Version 1 has no checksum."""

    format: int
    checksum: str = ""


class StoredHead(msgspec.Struct, frozen=True):
    signal: Signal
    idempotency_key: str = msgspec.field(name="mark")
    lessons: list[Lesson]
    normal: StoredNormal | None = None

    def check_lessons(self) -> None:
        """This is all that can show damage in version 1."""
        for lesson in self.lessons:
            values = np.frombuffer(lesson.window, "<f4")
            if len(values) != len(self.signal.channels) * self.signal.window or not np.isfinite(values).all():
                raise ValueError("a lesson is not a window of finite values")

    def relabelled(self, old: str, new: str | None) -> Self:
        """With the lessons of `old` renamed, which merges them into a `new` that it has, or else removed."""
        old_key = label_key(old)
        if new is None:
            lessons = [each for each in self.lessons if label_key(each.label) != old_key]
        else:
            new = spelled(new, (each.label for each in self.lessons if label_key(each.label) != old_key))
            lessons = [
                replace(each, label=new) if label_key(each.label) == old_key else each
                for each in self.lessons
            ]
        return msgspec.structs.replace(self, lessons=lessons)

    @classmethod
    def read(cls, path: Path) -> Self:
        data = _verified(path)
        with _as_damage(path):
            return msgspec.msgpack.decode(data, type=cls)

    def write(self, path: Path) -> None:
        """Replace the head at `path`. Any other file there is refused, and stays as it is."""
        try:
            if path.exists() and path.stat().st_size:
                _verified(path)
        except DamagedHead as error:
            raise DamagedHead(
                f"{path} is damaged, or is not a Cila head, so it was not overwritten; name another file."
            ) from error
        self.overwrite(path)

    def overwrite(self, path: Path) -> None:
        """For a caller that has already checked what is at `path`."""
        checksum = hashlib.sha256()
        for piece in self._pieces(FORMAT.blank_checksum):
            checksum.update(piece)
        pieces = self._pieces(FORMAT.blank_checksum.rstrip("?") + checksum.hexdigest())
        write_atomically(path, pieces, private=True)

    def _pieces(self, checksum: str) -> Iterator[bytes]:
        """The file, a lesson at a time, since a runner has no room for a second copy of them all."""
        fields = {"format": FORMAT.version, "checksum": checksum, "signal": self.signal}
        fields |= {"mark": self.idempotency_key, "normal": self.normal, "lessons": []}
        yield msgspec.msgpack.encode(fields).removesuffix(_EMPTY_ARRAY)
        yield _LONG_ARRAY + len(self.lessons).to_bytes(4, "big")
        yield from map(msgspec.msgpack.encode, self.lessons)


def _verified(path: Path) -> bytes:
    """The contents of a whole head."""
    data = path.read_bytes()
    with _as_damage(path):
        preamble = msgspec.msgpack.decode(data, type=_Preamble)
        if preamble.checksum and not preamble.checksum.endswith(FORMAT.digest(data)[1].decode()):
            raise ValueError("the checksum is wrong")
    FORMAT.check_version(preamble.format, path)
    if not preamble.checksum:
        with _as_damage(path):
            if preamble.format != 1:
                raise ValueError("the checksum is missing")
            msgspec.msgpack.decode(data, type=StoredHead).check_lessons()
    return data


@contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError, CilaError) as error:
        raise DamagedHead(str(FORMAT.damaged(path))) from error

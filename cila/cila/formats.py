"""What every stored format has: a version, which is read first, and a way to tell that it is damaged."""

import hashlib
from dataclasses import dataclass
from types import ModuleType
from typing import TypeVar

import msgspec

from cila.errors import StateError

Value = TypeVar("Value")
_BLANK_DIGEST = b"?" * 64


class _Versioned(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class Format:
    """A kind of file. `version` is the newest that this Cila reads, and `remedy` ends its error messages."""

    noun: str
    version: int
    remedy: str

    def check_version(self, version: int, name: object) -> None:
        if version > self.version:
            raise StateError(f"{name} has format {version}, from a later Cila; upgrade to open it.")

    def damaged(self, name: object) -> StateError:
        return StateError(f"{name} is damaged, or is not a Cila {self.noun}; {self.remedy}.")

    def decode(
        self, data: bytes | str, kind: type[Value], name: object, codec: ModuleType = msgspec.json
    ) -> Value:
        """The `kind` that `data` holds. A later version is refused as such, whatever its other fields are."""
        try:
            self.check_version(codec.decode(data, type=_Versioned).format, name)
            value: Value = codec.decode(data, type=kind)
        except (ValueError, RecursionError) as error:
            raise self.damaged(name) from error
        return value

    @property
    def blank_checksum(self) -> str:
        """A file holds this text in any one of its fields, and `with_checksum` then fills it in.

        The checksum so needs no place of its own, and an ONNX or safetensors file stays a valid one.
        """
        return (self._marker + _BLANK_DIGEST).decode()

    def with_checksum(self, data: bytes) -> bytes:
        start, digest = self.digest(data)
        return b"".join([memoryview(data)[:start], digest, memoryview(data)[start + len(digest) :]])

    def verify(self, data: bytes, name: object) -> None:
        """Refuse a file whose checksum is wrong. The earliest files have none."""
        if self._marker in data:
            start, digest = self.digest(data)
            if not data.startswith(digest, start):
                raise StateError(f"{name} is damaged: its checksum is wrong. Restore it, or {self.remedy}.")

    def digest(self, data: bytes | bytearray) -> tuple[int, bytes]:
        """Where the digest lies in a file, and what it should be. The file is not copied."""
        start, view = data.index(self._marker) + len(self._marker), memoryview(data)
        digest = hashlib.sha256(view[:start])
        digest.update(_BLANK_DIGEST)
        digest.update(view[start + len(_BLANK_DIGEST) :])
        return start, digest.hexdigest().encode()

    @property
    def _marker(self) -> bytes:
        return f"sha256 of this Cila {self.noun}: ".encode()

"""WAV as a recorder writes it to a pipe. The length in its header is a guess, so that is ignored."""

import struct
from typing import NamedTuple

import numpy as np

from cila.errors import InputError
from cila.reading.layout import LARGEST_VALUE
from cila.signal import MAX_CHANNELS, Floats

MAGIC = b"RIFF"
_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WIDTHS = {_INTEGER: (1, 2, 3, 4), _FLOAT: (4, 8)}
_FORMAT, _CHUNK = struct.Struct("<HHIIHH"), struct.Struct("<4sI")
_FIRST_CHUNK, _SUBFORMAT = 12, 24  # Offsets in the file, and in an extensible format.
_MAX_HEADER_BYTES = 1_000_000
_WAY_OUT = "send 16-bit PCM, as `arecord -f S16_LE` does"


class WavFormat(NamedTuple):
    rate_hz: int
    channels: int
    width: int  # Bytes in a value.
    is_float: bool


class WavDecoder:
    """Bytes in pieces of any size go in. `format` is known once the header is whole."""

    def __init__(self, name: str) -> None:
        self.format: WavFormat | None = None
        self._name, self._held = name, b""

    def push(self, data: bytes) -> Floats:
        """The samples that `data` completes, shaped (time, channels), where full scale is 1."""
        self._held += data
        if not (found := self.format or self._read_header()):
            return np.empty((0, 0), np.float32)
        whole = len(self._held) - len(self._held) % (found.channels * found.width)
        data, self._held = self._held[:whole], self._held[whole:]
        values = np.frombuffer(data, f"<f{found.width}") if found.is_float else _scaled(data, found.width)
        if not (np.abs(values) < LARGEST_VALUE).all():
            raise InputError(f"{self._name} holds samples that are not numbers; {_WAY_OUT}.")
        return values.astype(np.float32).reshape(-1, found.channels)

    def _read_header(self) -> WavFormat | None:
        place, described = _FIRST_CHUNK, b""
        while place + _CHUNK.size <= len(self._held):
            name, size = _CHUNK.unpack_from(self._held, place)
            place += _CHUNK.size
            if name == b"data":
                self.format, self._held = self._format_of(described), self._held[place:]
                return self.format
            if name == b"fmt ":
                described = self._held[place : place + size]
            if (place := place + size + size % 2) > _MAX_HEADER_BYTES:
                raise InputError(f"{self._name} begins like WAV, but its header is damaged; {_WAY_OUT}.")
        return None

    def _format_of(self, described: bytes) -> WavFormat:
        coding, channels, rate_hz, _, frame_bytes, bits = _FORMAT.unpack_from(
            described.ljust(_FORMAT.size, b"\0")
        )
        if coding == _EXTENSIBLE:
            coding = int.from_bytes(described[_SUBFORMAT : _SUBFORMAT + 2], "little")
        is_plain = bits / 8 in _WIDTHS.get(coding, ()) and frame_bytes == channels * bits // 8
        if not (is_plain and rate_hz and 0 < channels <= MAX_CHANNELS):
            raise InputError(f"{self._name} is WAV in a format that cannot be read live; {_WAY_OUT}.")
        return WavFormat(rate_hz, channels, bits // 8, coding == _FLOAT)


def _scaled(data: bytes, width: int) -> Floats:
    """Each integer becomes the top bytes of one of 32 bits. Only those of 8 bits are unsigned."""
    wide = np.zeros((len(data) // width, 4), np.uint8)
    wide[:, -width:] = np.frombuffer(data, np.uint8).reshape(-1, width) ^ (0x80 if width == 1 else 0)
    return wide.view("<i4").astype(np.float32) * np.float32(2**-31)

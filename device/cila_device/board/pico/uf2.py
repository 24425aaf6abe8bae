"""UF2, the format that a Pico's boot ROM takes: blocks of 512 bytes, each with 256 for the flash."""

import struct
from collections.abc import Mapping

FLASH_ADDRESS = 0x10000000
SECTOR_BYTES = 4096
MAGIC = b"UF2\nWQ]\x9e"

_BLOCK = struct.Struct("<8s6I476sI")
_PAGE_BYTES, _END_MAGIC = 256, 0x0AB16F30
_HAS_FAMILY, _HAS_EXTENSIONS = 0x2000, 0x8000
_RP2040, _ABSOLUTE = 0xE48BFF56, 0xE48BFF57
_IGNORE_BLOCK = struct.pack("<I", 0x9957E304)


def _block(flags: int, offset: int, number: int, count: int, family: int, data: bytes) -> bytes:
    address = FLASH_ADDRESS + offset
    return _BLOCK.pack(MAGIC, flags, address, _PAGE_BYTES, number, count, family, data, _END_MAGIC)


# The SDK starts every RP2350 file with this, against erratum RP2350-E10. It may erase the last sector.
RP2350_PREAMBLE = _block(
    _HAS_FAMILY | _HAS_EXTENSIONS, 0xFFFF00, 0, 2, _ABSOLUTE, b"\xef" * _PAGE_BYTES + _IGNORE_BLOCK
)


def uf2(family: int, parts: Mapping[int, bytes]) -> bytes:
    """A file that writes each part at its offset, which starts a sector, and erases no other sector.

    Parts are padded to whole sectors, or an RP2040 would skip some erases (erratum RP2040-E14).
    """
    pages = []
    for offset, data in sorted(parts.items()):
        padded = data + b"\xff" * (-len(data) % SECTOR_BYTES)
        pages += [(offset + at, padded[at : at + _PAGE_BYTES]) for at in range(0, len(padded), _PAGE_BYTES)]
    blocks = (
        _block(_HAS_FAMILY, offset, number, len(pages), family, page)
        for number, (offset, page) in enumerate(pages)
    )
    return b"".join([b"" if family == _RP2040 else RP2350_PREAMBLE, *blocks])

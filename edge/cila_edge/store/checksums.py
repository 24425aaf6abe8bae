"""SQLite does not notice damage inside a value, so every BLOB in the store ends in its own CRC-32."""

import zlib

CHECKED_COLUMNS = {
    "facts": ("value",),
    "devices": ("secret", "health", "detector"),
    "commands": ("message", "done"),
    "signals": ("signal",),
    "models": ("history", "snapshot", "image", "scale"),
    "releases": ("manifest", "spent", "lost"),
    "unfamiliar": ("segment",),
    "costs": ("parts",),
    "samples": ("data",),
}
CHECKSUM_BYTES = 4


def with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(CHECKSUM_BYTES, "little")


def is_intact(value: object) -> bool:
    """Damage can change a value's type as well as its bytes."""
    return isinstance(value, bytes) and with_checksum(value[:-CHECKSUM_BYTES]) == value

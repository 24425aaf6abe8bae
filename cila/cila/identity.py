"""Who a device is, which fleet it belongs to, and the topics that follow from that."""

import hashlib
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Self

import msgspec

from cila.errors import InputError, StateError
from cila.files import write_atomically
from cila.formats import Format
from cila.link import Access

FORMAT = Format("enrolment", 1, "make one with `cila fleet enrol`")
Key = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


def device_name(name: str) -> str:
    """`name`, if it is safe in a topic, a broker's access list and a file's name."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name):
        raise InputError(
            f"{name[:80]!r} cannot name a device: use up to 63 letters, digits, dashes and "
            "underscores, beginning with a letter or digit."
        )
    return name


def new_secret() -> bytes:
    return secrets.token_bytes(32)


def fleet_id(release_key: bytes) -> str:
    """A fleet is named after the public key of its releases, so that several can share a broker."""
    return hashlib.sha256(release_key).hexdigest()[:12]


@dataclass(frozen=True)
class Topics:
    """A fleet's topics. Each ends in, or holds as one level, a device's name or a wildcard."""

    fleet: str

    def up(self, device: str) -> str:
        return f"cila/{self.fleet}/up/{device}"

    def down(self, device: str) -> str:
        return f"cila/{self.fleet}/down/{device}"

    def predictions(self, device: str) -> str:
        """Plain JSON for other software, from devices that opt in."""
        return f"cila/{self.fleet}/predictions/{device}"

    def events(self, device: str) -> str:
        """Plain JSON too, for each gesture or word."""
        return f"cila/{self.fleet}/events/{device}"

    def discovery(self, device: str) -> str:
        """Where Home Assistant looks."""
        return f"homeassistant/device/cila_{self.fleet}/{device}/config"

    @staticmethod
    def device(topic: str) -> str:
        return topic.rpartition("/")[2]


@dataclass(frozen=True)
class Enrolment:
    """All that a device needs to join its fleet, kept in one private file."""

    device: str
    secret: Key = field(repr=False)
    release_key: Key  # Ed25519, public.
    broker: Access
    format: int = FORMAT.version
    # P-256, public and uncompressed, for a board that cannot check Ed25519. Earlier gateways give none.
    board_key: Annotated[bytes, msgspec.Meta(min_length=65, max_length=65)] | None = None

    def __post_init__(self) -> None:
        device_name(self.device)

    @property
    def topics(self) -> Topics:
        return Topics(fleet_id(self.release_key))

    def save(self, path: Path) -> None:
        """It replaces only an earlier enrolment, so that a slip costs no other file."""
        try:
            if path.exists() and path.stat().st_size:
                self.load(path)
        except StateError as error:
            raise InputError(f"{path} is not a Cila enrolment; remove it, or choose another name.") from error
        write_atomically(path, msgspec.json.format(msgspec.json.encode(self)) + b"\n", private=True)

    @classmethod
    def load(cls, path: Path) -> Self:
        return FORMAT.decode(path.read_bytes(), cls, path)

"""The private file with which a gateway joins a federation, and what its store keeps of that."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import msgspec
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from cila.files import write_atomically
from cila.formats import Format
from cila_edge.federation.messages import Shared
from cila_edge.store import Store

FORMAT = Format("site file", 1, "make one with `cila coordinator enrol`")


def new_keys() -> tuple[str, str]:
    """A site's private and public key, each written as Flower reads it."""
    key = ec.generate_private_key(ec.SECP384R1())
    return (
        key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode(),
        key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode(),
    )


@dataclass(frozen=True)
class Membership:
    site: str
    address: str  # The coordinator's, as host:port.
    authority: str  # The certificate that signed the coordinator's.
    key: str = field(repr=False)
    format: int = FORMAT.version

    def save(self, path: Path) -> None:
        write_atomically(path, msgspec.json.format(msgspec.json.encode(self)) + b"\n", private=True)

    @classmethod
    def load(cls, path: Path) -> Self:
        return FORMAT.decode(path.read_bytes(), cls, path)


def joined(store: Store) -> Membership | None:
    data = store.facts.membership
    return None if data is None else msgspec.msgpack.decode(data, type=Membership)


def offered(store: Store) -> Shared | None:
    data = store.facts.offer
    return None if data is None else msgspec.msgpack.decode(data, type=Shared)

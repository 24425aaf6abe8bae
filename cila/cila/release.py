"""A release: one signed manifest over a snapshot and, optionally, a microcontroller's image."""

import hashlib
from dataclasses import dataclass
from typing import Self

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from cila.errors import StateError
from cila.formats import Format
from cila.identity import fleet_id
from cila.messages import Digest, Natural

FORMAT = Format("release", 1, "upgrade Cila if its gateway is newer")
_CONTEXT = b"cila release\0"  # So that nothing else signed with this key can pass for a release.
_SIGNATURE_BYTES = 64


@dataclass(frozen=True)
class Part:
    digest: Digest  # SHA-256.
    size: Natural

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(hashlib.sha256(data).digest(), len(data))


@dataclass(frozen=True)
class Manifest:
    fleet: str
    counter: Natural  # Rises with every release, rollbacks included.
    snapshot: Part
    image: Part | None = None
    format: int = FORMAT.version


def new_signing_key() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes_raw()


def public_key(signing_key: bytes) -> bytes:
    return Ed25519PrivateKey.from_private_bytes(signing_key).public_key().public_bytes_raw()


def sign(signing_key: bytes, counter: int, snapshot: bytes, image: bytes | None = None) -> bytes:
    """A signed manifest. The same arguments always give the same bytes."""
    fleet = fleet_id(public_key(signing_key))
    body = msgspec.msgpack.encode(
        Manifest(fleet, counter, Part.of(snapshot), Part.of(image) if image else None)
    )
    return Ed25519PrivateKey.from_private_bytes(signing_key).sign(_CONTEXT + body) + body


def verify(release_key: bytes, signed: bytes) -> Manifest:
    """The manifest, if the holder of `release_key` signed it."""
    signature, body = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
    try:
        manifest = msgspec.msgpack.decode(body, type=Manifest)
    except (ValueError, RecursionError) as error:
        raise StateError("The release is unreadable; if its gateway is newer, upgrade Cila.") from error
    if manifest.fleet != fleet_id(release_key):
        raise StateError("The release is foreign: it names another fleet. Enrol again to change fleets.")
    try:
        Ed25519PublicKey.from_public_bytes(release_key).verify(signature, _CONTEXT + body)
    except InvalidSignature as error:
        raise StateError("The release is forged: this fleet's key did not sign it.") from error
    FORMAT.check_version(manifest.format, "The release")
    return manifest

"""A release: one signed manifest over a snapshot and, optionally, a microcontroller's image."""

import hashlib
import hmac
from dataclasses import dataclass
from typing import Self

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from cila.errors import StateError
from cila.formats import Format
from cila.identity import fleet_id
from cila.messages import Digest, Natural

FORMAT = Format("release", 1, "upgrade Cila if its gateway is newer")
CONTEXT = b"cila release\0"  # So that nothing else signed with this key can pass for a release.
SIGNATURE_BYTES = 64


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
    return Ed25519PrivateKey.from_private_bytes(signing_key).sign(CONTEXT + body) + body


def verify(release_key: bytes, signed: bytes) -> Manifest:
    """The manifest, if the holder of `release_key` signed it."""
    signature, body = signed[:SIGNATURE_BYTES], signed[SIGNATURE_BYTES:]
    try:
        manifest = msgspec.msgpack.decode(body, type=Manifest)
    except (ValueError, RecursionError) as error:
        raise StateError("The release is unreadable; if its gateway is newer, upgrade Cila.") from error
    if manifest.fleet != fleet_id(release_key):
        raise StateError("The release is foreign: it names another fleet. Enrol again to change fleets.")
    try:
        Ed25519PublicKey.from_public_bytes(release_key).verify(signature, CONTEXT + body)
    except InvalidSignature as error:
        raise StateError("The release is forged: this fleet's key did not sign it.") from error
    FORMAT.check_version(manifest.format, "The release")
    return manifest


def board_key(signing_key: bytes) -> bytes:
    """The public key for `countersign`, as an uncompressed point."""
    public = _board_signing_key(signing_key).public_key()
    return public.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


def countersign(signing_key: bytes, signed: bytes) -> bytes:
    """An ECDSA signature in DER over a signed manifest, for boards, whose Mbed TLS has no Ed25519."""
    return _board_signing_key(signing_key).sign(CONTEXT + signed, ec.ECDSA(SHA256()))


def _board_signing_key(signing_key: bytes) -> ec.EllipticCurvePrivateKey:
    """It is derived, so that every fleet and backup already has it. 255 bits are below the curve's order."""
    seed = hmac.digest(signing_key, b"cila board key", "sha256")
    return ec.derive_private_key((int.from_bytes(seed) >> 1) + 1, ec.SECP256R1())

"""Authenticated frames between one device and its gateway, which cannot be replayed.

Each end draws a nonce when it starts and accepts only frames that name it, each counter once.
So replay protection needs no clock and no stored counter, and survives a restart or a restored backup.
"""

import hmac
import secrets
import struct
from typing import Generic, Literal, TypeVar

import msgspec

from cila.errors import InputError
from cila.messages import MAX_MESSAGE_BYTES, Down, Hello, Message, Up

FORMAT = 1
_HEADER = struct.Struct(">B8s8sQ")  # Format, the sender's nonce, the receiver's nonce, counter.
_TAG_BYTES = 32
MAX_PEERS = 8
_NOBODY = bytes(8)
_UP: "msgspec.msgpack.Decoder[Up]" = msgspec.msgpack.Decoder(Up)
_DOWN: "msgspec.msgpack.Decoder[Down]" = msgspec.msgpack.Decoder(Down)

Incoming = TypeVar("Incoming")
Why = Literal["oversize", "forged", "format", "stale", "replayed", "malformed"]


class Refused(InputError):
    """A frame that must not be acted on. A stale one is normal after either end restarts."""

    def __init__(self, why: Why, greeting: bytes = b"") -> None:
        super().__init__(f"A message was refused: {why}.")
        self.why = why
        self.greeting = greeting  # For a gateway to send back, so that the next frame is fresh.


class Channel(Generic[Incoming]):
    """One end of the conversation. Make it with `to_gateway` or `to_device`."""

    def __init__(
        self, secret: bytes, sends: bytes, receives: bytes, decoder: "msgspec.msgpack.Decoder[Incoming]"
    ) -> None:
        self._send_key = hmac.digest(secret, sends, "sha256")
        self._receive_key = hmac.digest(secret, receives, "sha256")
        self._decoder = decoder
        self._nonce = secrets.token_bytes(8)
        self._sent = 0
        self._counters: dict[bytes, int] = {}
        self.peer: bytes | None = None  # The nonce last heard from; it changes when the other end restarts.
        self.rivals = 0  # How often an earlier peer spoke again: two devices share this identity.

    def seal(self, message: Message, to: bytes | None = None) -> bytes:
        """A frame for the peer last heard from, or for the earlier `peer` given."""
        self._sent += 1
        header = _HEADER.pack(FORMAT, self._nonce, to or self.peer or _NOBODY, self._sent)
        body = header + msgspec.msgpack.encode(message)
        return body + hmac.digest(self._send_key, body, "sha256")

    def open(self, frame: bytes) -> Incoming:
        """The message in `frame`, or `Refused`. Nothing is parsed before it is authenticated."""
        if len(frame) > MAX_MESSAGE_BYTES:
            raise Refused("oversize")
        body, tag = frame[:-_TAG_BYTES], frame[-_TAG_BYTES:]
        if not hmac.compare_digest(tag, hmac.digest(self._receive_key, body, "sha256")):
            raise Refused("forged")
        if len(body) < _HEADER.size or body[0] != FORMAT:
            raise Refused("format")
        _, sender, receiver, counter = _HEADER.unpack_from(body)
        if receiver == self._nonce and sender not in self._counters and len(self._counters) == MAX_PEERS:
            # Forgetting the counters would let old frames be replayed, so the nonce changes too.
            self._nonce, self._counters = secrets.token_bytes(8), {}
        if receiver != self._nonce:
            raise Refused("stale", self.seal(Hello(), sender))
        if counter <= self._counters.get(sender, 0):
            raise Refused("replayed")
        self.rivals += sender != self.peer and sender in self._counters
        self._counters[sender], self.peer = counter, sender
        try:
            return self._decoder.decode(body[_HEADER.size :])
        except (ValueError, InputError, RecursionError) as error:
            raise Refused("malformed") from error


def to_gateway(secret: bytes) -> Channel[Down]:
    """The device's end."""
    return Channel(secret, b"cila up", b"cila down", _DOWN)


def to_device(secret: bytes) -> Channel[Up]:
    """The gateway's end."""
    return Channel(secret, b"cila down", b"cila up", _UP)

"""What a coordinator asks and a site answers. See docs/formats/federation.md."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from cila.errors import InputError
from cila.formats import Format
from cila.signal import Signal

FORMAT = Format("federation message", 1, "run the same Cila at every site")
Size = Annotated[float, Meta(ge=0, le=1e30)]
# A site's words must not steer the operator's terminal.
Sentence = Annotated[str, Meta(max_length=2000, pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z")]


class Message(Struct, frozen=True, tag=True):
    pass


class Labelled(Struct, frozen=True):
    """Prototypes, as `packing` writes them."""

    labels: tuple[str, ...]
    tensors: bytes


class Poll(Message, frozen=True):
    """Answered by `Standing`."""


class Standing(Message, frozen=True):
    signal: Signal | None
    lessons: int  # Changes when what the site learned itself does; 0 while it cannot take part.
    offered: int  # The last version that it was offered; 0 for none.
    finding: Sentence  # What became of that, or why the site cannot take part.


class Train(Message, frozen=True):
    encoder: bytes | None  # With none, the site answers with the one that it runs.


class Trained(Message, frozen=True):
    encoder: bytes
    windows: Annotated[float, Meta(gt=0, le=1e30)]


class Describe(Message, frozen=True):
    encoder: bytes


class Described(Message, frozen=True):
    """A site's own classes in one encoder's space."""

    classes: Labelled
    peaks: tuple[Size, ...]


class Relate(Message, frozen=True):
    """Asked only while a site is absent, whose classes must move between these encoders."""

    before: bytes
    after: bytes


class Related(Message, frozen=True):
    pairs: Labelled


class Shared(Struct, frozen=True):
    """A version as one site gets it."""

    version: int
    encoder: bytes
    others: Labelled | None  # The sum of all other sites' classes.
    peaks: tuple[Size, ...]
    unknown_threshold: Size = field(name="reach")


class Validate(Message, frozen=True):
    candidate: Shared


class Vote(Message, frozen=True):
    objection: Sentence  # Empty if the site's gate would pass the candidate.
    unknown_threshold: Size = field(name="reach")  # That its own classes need.


class Offer(Message, frozen=True):
    """Answered by `Standing`."""

    shared: Shared


class Refusal(Message, frozen=True):
    """May answer any request."""

    reason: Sentence


Request = Poll | Train | Describe | Relate | Validate | Offer
Reply = Standing | Trained | Described | Related | Vote | Refusal


class _Envelope(Struct):
    format: int
    body: msgspec.Raw


def encode(body: Struct) -> bytes:
    return msgspec.msgpack.encode({"format": FORMAT.version, "body": body})


def decode(data: bytes, kind: Any, name: str = "The message") -> Any:
    """What `encode` was given, if it is of this `kind`: a struct, or a union of some."""
    try:
        envelope = msgspec.msgpack.decode(data, type=_Envelope)
        FORMAT.check_version(envelope.format, name)
        return msgspec.msgpack.decode(envelope.body, type=kind)
    except ValueError as error:
        raise InputError(f"{name} is damaged: {error}.") from error

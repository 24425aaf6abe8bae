"""Requests into checked types, and values into answers."""

from typing import Annotated, TypeVar

import msgspec
from flask import Response, request
from msgspec import Meta, Struct

from cila.messages import Span

Kind = TypeVar("Kind")
Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Limit = Annotated[int, Meta(ge=1, le=10**6)]


class Selection(Struct):
    segment: Span | Seconds  # A number means the last so many seconds.


def query(kind: type[Kind]) -> Kind:
    return msgspec.convert(request.args.to_dict(), kind, strict=False)


def body(kind: type[Kind]) -> Kind:
    return msgspec.json.decode(request.get_data(as_text=True), type=kind)


def answer(value: object, status: int | None = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")

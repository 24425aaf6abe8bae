"""A device's or a batch's signal, thinned for drawing."""

import math
import time

from msgspec.structs import replace

from cila.errors import CilaError, InputError
from cila.messages import Outline, Samples, Span, thinned
from cila_edge.fleet import Fleet

CHANNELS_SHOWN = 12
POINTS_SHOWN = 3000  # In each channel.
_MAX_PIECES = 40
_PATIENCE_S = 10


def trace(fleet: Fleet, device: str, segment: Span | float) -> dict[str, object]:
    span = segment if isinstance(segment, Span) else fleet.last(device, segment)
    return _drawn(_pieces(fleet, device, span), span.session_id)


def stored_trace(fleet: Fleet, batch: int) -> dict[str, object]:
    """A batch's pieces lie end to end, since those of recordings share no clock."""
    if not (stored := fleet.signal_of(batch)):
        raise InputError("None of its windows is stored.")
    pieces: list[Samples] = []
    for piece in stored:
        if piece.signal.channels == stored[0].signal.channels:
            pieces.append(replace(piece, start_s=_stop_s(pieces[-1]) if pieces else 0.0))
    return _drawn(pieces, 0)


def _drawn(pieces: list[Samples], session_id: int) -> dict[str, object]:
    step = math.ceil(sum(len(piece.array) for piece in pieces) / POINTS_SHOWN)
    return {
        "signal": pieces[0].signal,
        "span": Span(session_id, pieces[0].start_s, _stop_s(pieces[-1])),
        "pieces": [
            {
                "start_s": piece.start_s,
                "stop_s": _stop_s(piece),
                "channels": thinned(piece.array[:, :CHANNELS_SHOWN], step).T.tolist(),
            }
            for piece in pieces
        ],
    }


def _pieces(fleet: Fleet, device: str, span: Span) -> list[Samples]:
    """A device answers with one unbroken piece, so ask again for what lies beside it."""
    deadline_s = time.monotonic() + _PATIENCE_S
    pieces: list[Samples] = [fleet.outline(device, span, _PATIENCE_S)]
    missing = _beside(pieces[0], span)
    while missing and len(pieces) < _MAX_PIECES and (left_s := deadline_s - time.monotonic()) > 0:
        part = missing.pop()
        try:
            pieces.append(fleet.outline(device, part, left_s))
            missing += _beside(pieces[-1], part)
        except CilaError:
            if time.monotonic() >= deadline_s:  # Otherwise nothing was sensed then.
                missing.append(part)
    pieces.sort(key=lambda piece: piece.start_s)
    # Signal that was not fetched would look like a gap, and be labelled unseen. So begin after it.
    start_s = max((part.stop_s for part in missing if part.stop_s <= pieces[-1].start_s), default=-math.inf)
    return [piece for piece in pieces if piece.start_s >= start_s]


def _beside(piece: Samples, span: Span) -> list[Span]:
    """The parts of `span` before and after `piece` that have room for a window."""
    parts = (
        Span(span.session_id, span.start_s, piece.start_s),
        Span(span.session_id, _stop_s(piece), span.stop_s),
    )
    return [
        part for part in parts if part.stop_s - part.start_s >= piece.signal.window / piece.signal.rate_hz
    ]


def _stop_s(piece: Samples) -> float:
    step = piece.step if isinstance(piece, Outline) else 1
    return piece.start_s + step * len(piece.array) / piece.signal.rate_hz

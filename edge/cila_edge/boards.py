"""What the gateway does for a microcontroller that has no host, so that its firmware stays small.

It signs each release again with a key that the board can check, matches the board's channels to the
model's, folds labels, and finds the takes in a labelled segment.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import structs

from cila.compatibility import SignalMismatch, channel_order
from cila.errors import StateError
from cila.kinds import TAKE_KINDS
from cila.marked import marked_takes, with_window_for
from cila.messages import (
    MAX_TAKES,
    Command,
    Cut,
    Done,
    Fetch,
    ForBoard,
    Label,
    Relabel,
    Samples,
    Takes,
    new_id,
)
from cila.microcontroller import class_key
from cila.release import countersign, public_key, verify
from cila.signal import Floats, Segment, Signal
from cila.snapshot import Snapshot

_MOST_PIECES = 64  # Of one segment. That is more than a board has memory for.


@dataclass
class _Search:
    """A labelled segment, fetched from its end backwards, since a board's messages are small."""

    label: Label
    fetch: Fetch
    pieces: list[Samples] = field(default_factory=list)
    is_whole: bool = False
    takes: Takes | None = None


class Boards:
    """`part` gives the part of a current release that has this digest, or nothing."""

    def __init__(self, signing_key: bytes, part: Callable[[bytes], bytes]) -> None:
        self._key, self._part = signing_key, part
        self._searches: dict[str, dict[int, _Search]] = {}
        self.beside_release = functools.lru_cache(64)(self._beside_release)

    def adapted(self, device: str, command: Command, signal: Signal, fleet_kind: str) -> Command:
        """What to send a board for `command`. Until a label's takes are found, that is a `Fetch`."""
        if isinstance(command, Relabel):
            new_key = 0 if command.new is None else class_key(command.new)
            return structs.replace(command, old_key=class_key(command.old), new_key=new_key)
        if not isinstance(command, Label):
            return command
        label = structs.replace(command, key=class_key(command.label))
        if (kind := fleet_kind or signal.kind) not in TAKE_KINDS:
            return label
        searches = self._searches.setdefault(device, {})
        search = searches.setdefault(label.command, _Search(label, Fetch(new_id(), label.span)))
        if not search.is_whole:
            return search.fetch
        search.takes = search.takes or _takes(_joined(search.pieces, label.label), signal, kind)
        return structs.replace(label, takes=search.takes)

    def take_piece(self, device: str, done: Done) -> Label | None:
        """If `done` answers one of those fetches, the label, which is then due again."""
        for search in self._searches.get(device, {}).values():
            if search.fetch.command == done.command and not search.is_whole:
                span, piece = search.fetch.span, done.samples
                search.pieces += [piece] if piece and len(piece.array) else []
                search.is_whole = not piece or piece.start_s <= span.start_s
                search.is_whole |= len(search.pieces) == _MOST_PIECES
                if piece:
                    search.fetch = Fetch(new_id(), structs.replace(span, stop_s=piece.start_s))
                return search.label
        return None

    def forget_all_but(self, pending: Mapping[str, Sequence[Command]]) -> None:
        for device, searches in self._searches.items():
            for command in searches.keys() - {each.command for each in pending.get(device, ())}:
                del searches[command]

    def _beside_release(self, signed: bytes, sensor: Signal) -> ForBoard:
        signature = countersign(self._key, signed)
        try:
            snapshot = self._part(verify(public_key(self._key), signed).snapshot.digest)
            wanted = Snapshot(snapshot, "The release").metadata.signal
            # A board samples at whatever rate its model has.
            return ForBoard(signature, bytes(channel_order(replace(sensor, rate_hz=wanted.rate_hz), wanted)))
        except SignalMismatch as error:
            problem = f"The board's sensor does not suit the model: {error}"[:170]
            return ForBoard(signature, problem=f"{problem}. Flash it again with this model.")
        except StateError as error:
            return ForBoard(signature, problem=str(error)[:400])


def _joined(pieces: Sequence[Samples], label: str) -> list[Segment]:
    """In the order of time, with those that touch made one. A piece of another signal is left out."""
    segments: list[Segment] = []
    for piece in (each for each in pieces if each.signal == pieces[0].signal):
        samples, rate_hz = piece.array, piece.signal.rate_hz
        if segments and abs((segments[0].start_s - piece.start_s) * rate_hz - len(samples)) < 0.5:
            samples = np.concatenate([samples, segments.pop(0).samples])
        segments.insert(0, Segment(samples, label, start_s=piece.start_s))
    return segments


def _takes(segments: Sequence[Segment], signal: Signal, kind: str) -> Takes:
    """A board's signal has a kind once it has a model of takes, whose window then stands."""
    if segments and not signal.kind:
        longest = max(segments, key=lambda segment: len(segment.samples))
        signal = with_window_for(longest, replace(signal, kind=kind))
    cuts = []
    for segment in segments:
        for take in marked_takes(segment, replace(signal, kind=kind)):
            inside = segment.samples[round((take.start_s - segment.start_s) * signal.rate_hz) :]
            before = max(0, _repeats(take.samples) - _repeats(inside))
            is_same = (take.samples[before:][: len(inside)] == inside[: signal.window - before]).all(1)
            cuts.append(Cut(take.start_s, before, int(np.argmin([*is_same, False]))))
    return Takes(kind, signal.window, tuple(cuts[-MAX_TAKES:]))


def _repeats(samples: Floats) -> int:
    """How many at the start equal the first."""
    return int(np.argmin([*(samples == samples[0]).all(1), False]))

"""From a snapshot to the image that a microcontroller runs. docs/formats/board.md has the layout."""

import zlib
from collections.abc import Iterator
from ctypes import sizeof

import msgspec
import numpy as np
import onnx

from cila import microcontroller as board
from cila.centres import Centres
from cila.errors import InputError
from cila.events import LONGEST_WAIT, TAKE_LENGTH
from cila.head import Head
from cila.head_lessons import lessons_in_use
from cila.kinds import TAKE_KINDS, event_hop, frame_step
from cila.signal import Floats, Signal
from cila.snapshot import Snapshot
from cila_export.convolution import Constants, constants_of, convolutions_in
from cila_export.front_ends import front_end_tables
from cila_export.packing import pack

MAX_IMAGE_BYTES = 2**20


def build_image(snapshot: Snapshot, head: Head | None = None) -> bytes:
    """With a `head`, what that was taught is built in, though none of its raw windows is.

    Raises `InputError` for a model that no board could hold. Each board also checks its own room.
    """
    metadata, signal = snapshot.metadata, snapshot.metadata.signal
    _at_most("channels", len(signal.channels), board.MAX_CHANNELS)
    _at_most("classes", len(metadata.labels), board.MAX_CLASSES)
    constants = constants_of(onnx.load_from_string(snapshot.data))
    front_end = front_end_tables(signal, constants)
    _at_most("samples in a window", front_end.frames, board.MAX_FRAMES)
    layers, steps, learned_features = [], front_end.frames, 0
    for layer in convolutions_in(constants):
        layers.append(pack(layer, steps))
        steps, learned_features = layer.steps_out(steps), learned_features + len(layer.bias)
    features, dimensions = constants["projection"].shape
    known = snapshot.embed(known_window(len(signal.channels), signal.window))[0]
    lessons = _built_in_lessons(head, features - learned_features) if head else []
    normal = head.normal if head and head.uses_normal else None

    extension = _extension(signal, front_end.kind, constants)
    extension.lessons, extension.normal_centres = len(lessons), len(normal.counts) if normal else 0
    is_extended = bytes(extension) != bytes(board.Extension(step=1))
    body = b"".join(
        [
            bytes(extension) if is_extended else b"",
            *(bytes(board.class_named(label)) for label in metadata.labels),
            snapshot.prototypes.astype("<f4").tobytes(),
            known.astype("<f4").tobytes(),
            front_end.data,
            constants["centre"].tobytes(),
            constants["projection_scale"].tobytes(),
            constants["projection"].reshape(features, -1, board.TILE).transpose(1, 0, 2).tobytes(),
            constants["presence_weights"].tobytes() if extension.hop else b"",
            *lessons,
            _built_in_normal(normal) if normal else b"",
            *layers,
            _novelty(snapshot, constants) if metadata.device_threshold else b"",
        ]
    )
    body += bytes(-(sizeof(board.Image) + len(body)) % board.FLASH_UNIT)
    header = board.Image(
        format=board.EXTENDED_FORMAT if is_extended else board.FORMAT,
        bytes=sizeof(board.Image) + len(body),
        snapshot=zlib.crc32(snapshot.data),
        signal=_signal_key(signal, extension),
        channels=len(signal.channels),
        window=signal.window,
        layers=len(layers),
        features=features,
        dimensions=dimensions,
        classes=len(metadata.labels),
        rate_hz=signal.rate_hz,
        unknown_threshold=metadata.unknown_threshold,
        temperature=metadata.temperature,
        # Floats that round differently can flip an int8 level. A wrong step in the code moves far more.
        known_tolerance=0.1 + 1e-3 * float(known @ known),
        **front_end.fields,
        **{
            name: constants[name].item()
            for name in ("input_scale", "pool_floor", "radius", "core", "compression")
        },
    )
    _at_most("bytes", header.bytes, MAX_IMAGE_BYTES)
    header.checksum = zlib.crc32(bytes(header)[4:] + body)
    return bytes(header) + body


def known_window(channels: int, window: int) -> Floats:
    """The made-up window on which a board checks its arithmetic, shaped (1, channels, window)."""
    values = np.arange(channels * window) ** 2 % board.KNOWN_MODULUS / board.KNOWN_MODULUS
    return values.astype(np.float32).reshape(1, window, channels).transpose(0, 2, 1)


def _at_most(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise InputError(
            f"This model has {count:,} {what} and a microcontroller takes at most {limit:,}; "
            "run it on a Linux board."
        )


def _extension(signal: Signal, front_end: board.FrontEnd, constants: Constants) -> board.Extension:
    extension = board.Extension(front_end=front_end, step=frame_step(signal))
    if signal.kind in TAKE_KINDS:
        hop = event_hop(signal)
        extension.hop, extension.presence_bias = hop // extension.step, constants["presence_bias"].item()
        extension.longest_wait = max(1, round(LONGEST_WAIT * signal.window / hop))
        extension.spacing = round(TAKE_LENGTH * signal.window / hop)
    return extension


def _signal_key(signal: Signal, extension: board.Extension) -> int:
    """Models with one key can use each other's lessons. A board stores those as frames."""
    framing = [extension.front_end, extension.step] if extension.step > 1 else []
    return zlib.crc32(msgspec.json.encode([signal.channels, float(signal.rate_hz), signal.window, *framing]))


def _built_in_lessons(head: Head, statistics: int) -> list[bytes]:
    """The first snapshots give no statistics, so zeros take their place."""
    lessons = []
    for label, window in lessons_in_use(head):
        outputs = head.snapshot.run(window[None])
        values = outputs.embeddings.tobytes() + outputs.statistics.tobytes().ljust(4 * statistics, b"\0")
        lessons.append(bytes(board.class_named(label)) + values)
    return lessons


def _built_in_normal(normal: Centres) -> bytes:
    """As a board stores a copy of its normal."""
    rows = np.vstack([np.ones_like(normal.deviations), normal.means]) / normal.deviations
    weights, *points = np.pad(rows, ((0, 0), (0, -rows.shape[1] % board.TILE)))
    centres = np.column_stack([normal.counts, normal.scatters, points])
    data = np.append(weights, centres).astype("<f4").tobytes()
    return data + bytes(-len(data) % board.FLASH_UNIT)


def _novelty(snapshot: Snapshot, constants: Constants) -> bytes:
    """The tables behind `anomaly`. They come last, where firmware that knows nothing of them never looks."""
    metadata = snapshot.metadata
    regions = list(_regions(constants)) if metadata.has_centres else []
    header = board.Novelty(
        board.ANOMALY_REVISION, len(snapshot.deviations), len(regions), metadata.device_threshold
    )
    judged = constants.get("regions.judged", np.full(len(metadata.labels), metadata.has_centres))
    return b"".join(
        [
            bytes(header),
            (1 / snapshot.deviations).astype("<f4").tobytes(),
            judged.astype(np.uint8).tobytes() + bytes(-len(judged) % 4),
            *regions,
        ]
    )


def _regions(constants: Constants) -> Iterator[bytes]:
    """Each class's centres, `TILE` at a time. Repeats fill the places that are left."""
    tables = (constants[f"regions.{name}"] for name in ("origins", "weights", "centres", "thresholds"))
    for [origins], [weights], levels, [thresholds] in zip(*tables, strict=True):
        rows = np.zeros(len(origins), board.RegionRow)
        rows["origin"], rows["weight"] = origins, weights
        for first in range(0, len(thresholds), board.TILE):
            chosen = np.arange(first, first + board.TILE) % len(thresholds)
            rows["levels"] = levels[:, chosen]
            yield bytes(board.Region(tuple(thresholds[chosen]))) + rows.tobytes()

"""From a snapshot to the image that a microcontroller runs. docs/formats/board.md has the layout."""

import zlib
from collections.abc import Iterator
from ctypes import sizeof

import msgspec
import numpy as np
import onnx

from cila import microcontroller as board
from cila.errors import InputError
from cila.signal import Floats
from cila.snapshot import Snapshot
from cila_export.convolution import Constants, convolutions_in
from cila_export.packing import pack

MAX_IMAGE_BYTES = 2**20


def build_image(snapshot: Snapshot) -> bytes:
    """Raises `InputError` for a model that no board could hold. Each board also checks its own room."""
    metadata, signal = snapshot.metadata, snapshot.metadata.signal
    _at_most("channels", len(signal.channels), board.MAX_CHANNELS)
    _at_most("samples in a window", signal.window, board.MAX_WINDOW)
    _at_most("classes", len(metadata.labels), board.MAX_CLASSES)
    graph = onnx.load_from_string(snapshot.data).graph
    constants: Constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    if "bands" not in constants:
        raise InputError("The firmware has no front end for this kind of signal; run it on a Linux board.")
    layers, steps = [], signal.window
    for layer in convolutions_in(constants):
        layers.append(pack(layer, steps))
        steps = layer.steps_out(steps)
    features, dimensions = constants["projection"].shape
    bins, bands = constants["bands"].shape
    fft_size = 2 * (bins - 1)
    known = snapshot.embed(known_window(len(signal.channels), signal.window))[0]

    body = b"".join(
        [
            *(bytes(board.Class(key=board.class_key(each), label=each.encode())) for each in metadata.labels),
            snapshot.prototypes.astype("<f4").tobytes(),
            known.astype("<f4").tobytes(),
            *map(bytes, _rows(constants, len(signal.channels))),
            np.append(constants["bands"].argmax(axis=0), bins).astype("<u4").tobytes(),
            np.exp(-2j * np.pi * np.arange(fft_size) / fft_size).astype("<c8").tobytes(),
            constants["centre"].tobytes(),
            constants["projection_scale"].tobytes(),
            constants["projection"].reshape(features, -1, board.TILE).transpose(1, 0, 2).tobytes(),
            *layers,
            _novelty(snapshot, constants) if metadata.device_threshold else b"",
        ]
    )
    body += bytes(-(sizeof(board.Image) + len(body)) % board.FLASH_UNIT)
    header = board.Image(
        format=board.FORMAT,
        bytes=sizeof(board.Image) + len(body),
        snapshot=zlib.crc32(snapshot.data),
        signal=zlib.crc32(msgspec.json.encode([signal.channels, float(signal.rate_hz), signal.window])),
        channels=len(signal.channels),
        window=signal.window,
        rows=len(constants["floor"]),
        paired=int(np.ceil(np.sqrt(len(constants.get("pairs", ()))))),  # There are paired * (paired - 1).
        fft_size=fft_size,
        bands=bands,
        layers=len(layers),
        features=features,
        dimensions=dimensions,
        classes=len(metadata.labels),
        gravity=tuple(constants.get("gravity", ())),
        rate_hz=signal.rate_hz,
        unknown_threshold=metadata.unknown_threshold,
        temperature=metadata.temperature,
        # Floats that round differently can flip an int8 level. A wrong step in the code moves far more.
        known_tolerance=0.1 + 1e-3 * float(known @ known),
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


def _novelty(snapshot: Snapshot, constants: Constants) -> bytes:
    """The tables behind `anomaly`. They come last, where firmware that knows nothing of them never looks."""
    metadata = snapshot.metadata
    regions = list(_regions(constants)) if metadata.has_centres else []
    header = board.Novelty(board.REVISION, len(snapshot.deviations), len(regions), metadata.device_threshold)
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


def _rows(constants: Constants, channels: int) -> list[board.FeatureRow]:
    """A channel that belongs to no triad is a sensor of its own, three times over."""
    triads = [tuple(triad) for triad in np.reshape(constants.get("axes", ()), (-1, 3))]
    sensors = [next((triad for triad in triads if each in triad), (each,) * 3) for each in range(channels)]
    return [
        board.FeatureRow(sensor=sensor, vertical=row >= channels + len(triads), floor=floor)
        for row, (sensor, floor) in enumerate(zip(sensors + 2 * triads, constants["floor"].flat, strict=True))
    ]

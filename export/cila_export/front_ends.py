"""A snapshot's front end, as the tables that the firmware reads."""

from typing import Any, NamedTuple

import numpy as np

from cila import microcontroller as board
from cila.errors import InputError
from cila.kinds import frame_step
from cila.signal import Signal
from cila_export.convolution import Constants


class FrontEndTables(NamedTuple):
    kind: board.FrontEnd
    frames: int  # In a window.
    fields: dict[str, Any]  # Of the image's header.
    data: bytes


def front_end_tables(signal: Signal, constants: Constants) -> FrontEndTables:
    # The front end of a take holds another one, whose constants are named after it.
    constants = {name.removeprefix("inner."): value for name, value in constants.items()}
    steps = signal.window // frame_step(signal)
    if "mels" in constants:
        return _sound(steps - 1, constants)
    if "bands" in constants:
        return _motion(steps, len(signal.channels), constants)
    raise InputError("The firmware has no front end for this kind of signal; run it on a Linux board.")


def _sound(frames: int, constants: Constants) -> FrontEndTables:
    taper, mels = constants["taper"], constants["mels"].T
    bands = [board.MelBand(first=(mel > 0).argmax(), count=np.count_nonzero(mel)) for mel in mels]
    parts = taper.tobytes(), *map(bytes, bands), mels[mels > 0].tobytes(), _twiddles(len(taper))
    fields = {"rows": len(mels), "fft_size": len(taper)}
    return FrontEndTables(board.FrontEnd.SOUND, frames, fields, b"".join(parts))


def _motion(frames: int, channels: int, constants: Constants) -> FrontEndTables:
    bins, bands = constants["bands"].shape
    fft_size = 2 * (bins - 1)
    edges = np.append(constants["bands"].argmax(axis=0), bins).astype("<u4")
    parts = *map(bytes, _rows(constants, channels)), edges.tobytes(), _twiddles(fft_size)
    fields = {
        "rows": len(constants["floor"]),
        "paired": int(np.ceil(np.sqrt(len(constants.get("pairs", ()))))),  # There are paired * (paired - 1).
        "fft_size": fft_size,
        "bands": bands,
        "gravity": tuple(constants.get("gravity", ())),
    }
    return FrontEndTables(board.FrontEnd.MOTION, frames, fields, b"".join(parts))


def _twiddles(fft_size: int) -> bytes:
    return np.exp(-2j * np.pi * np.arange(fft_size) / fft_size).astype("<c8").tobytes()


def _rows(constants: Constants, channels: int) -> list[board.FeatureRow]:
    """A channel that belongs to no triad is a sensor of its own, three times over."""
    triads = [tuple(triad) for triad in np.reshape(constants.get("axes", ()), (-1, 3))]
    sensors = [next((triad for triad in triads if each in triad), (each,) * 3) for each in range(channels)]
    return [
        board.FeatureRow(sensor=sensor, vertical=row >= channels + len(triads), floor=floor)
        for row, (sensor, floor) in enumerate(zip(sensors + 2 * triads, constants["floor"].flat, strict=True))
    ]

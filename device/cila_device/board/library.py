"""`cila flash --arduino`: the C core as a library for Arduino, PlatformIO and CMake."""

import json
import shutil
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from cila.errors import InputError
from cila.files import write_atomically
from cila.signal import Signal
from cila_device.board.flashing import DEFAULT_SETTINGS, BoardSettings
from cila_device.board.imu import sensor_for
from cila_device.board.ports import CORE, FIRMWARE

_OPENING = "/* Made by `cila flash --arduino`. */\n#pragma once\n"
_SENSOR_HZ = 100  # The example's sensor. A little more only repeats a reading now and then.
_FASTEST_HZ = 1.25 * _SENSOR_HZ
_UNSUITED = "#error The sensor may not suit this model. Correct the table above, and delete this line.\n"


def write_library(
    folder: Path,
    image: bytes | None = None,
    settings: BoardSettings = DEFAULT_SETTINGS,
    signal: Signal | None = None,
) -> str:
    """With `image` as the array `cila_image` in `cila_image.h`. The example follows that model's `signal`."""
    source = folder / "src"
    if folder.exists() and any(folder.iterdir()) and not (source / "cila.h").exists():
        raise InputError(f"{folder} holds other files; name a new folder, such as {folder / 'Cila'}.")
    shutil.copytree(FIRMWARE / "arduino", folder, dirs_exist_ok=True)
    shutil.copytree(CORE, source, dirs_exist_ok=True)
    _add_version(folder)
    macros = "".join(f"#define {name} {value}\n" for name, value in settings.macros.items())
    write_atomically(source / "cila_settings.h", f"{_OPENING}\n{macros}".encode())
    if not (image and signal):
        return f"Wrote the library to {folder}. Its example also needs a model: add --model FILE.onnx."
    write_atomically(source / "cila_image.h", image_header(image).encode())
    try:
        channels, advice = _channels_header(_sources(signal)), "Open its example, Gestures."
    except InputError as error:
        channels = _channels_header((index % 6, 1.0) for index in range(len(signal.channels))) + _UNSUITED
        advice = f"Your own firmware can use it, but its example needs src/cila_channels.h edited.\n{error}"
    write_atomically(source / "cila_channels.h", channels.encode())
    return f"Wrote the library and a model of {len(image):,} bytes to {folder}. {advice}"


def image_header(image: bytes) -> str:
    words = [f"0x{word:08x}," for word in np.frombuffer(image, "<u4")]
    rows = "".join(f"    {' '.join(words[start : start + 8])}\n" for start in range(0, len(words), 8))
    return f"{_OPENING}#include <stdint.h>\n\nstatic const uint32_t cila_image[] = {{\n{rows}}};\n"


def _add_version(folder: Path) -> None:
    properties, manifest = folder / "library.properties", folder / "library.json"
    write_atomically(properties, f"{properties.read_text()}version={version('cila')}\n".encode())
    fields = json.loads(manifest.read_text()) | {"version": version("cila")}
    write_atomically(manifest, f"{json.dumps(fields, indent=2)}\n".encode())


def _sources(signal: Signal) -> list[tuple[int, float]]:
    """For each of the model's channels, one of the sensor's six axes and the factor into the model's unit."""
    sensor, scales = sensor_for(signal)
    if signal.rate_hz > _FASTEST_HZ:
        raise InputError(f"This model needs {signal.rate_hz:,g} Hz, and the sensor gives {_SENSOR_HZ}.")
    return [(axis, scales[axis // 3]) for axis in map(sensor.channels.index, signal.channels)]


def _channels_header(sources: Iterable[tuple[int, float]]) -> str:
    rows = [f"    {{{axis}, {float(scale)!r}f}},\n" for axis, scale in sources]
    return (
        f"{_OPENING}\n#define CILA_CHANNELS {len(rows)}\n\n"
        "/* For each of the model's channels: an axis of the sensor, and the factor into the model's unit.\n"
        " * Axes 0 to 2 are the accelerometer's, in g, and 3 to 5 the gyroscope's, in degrees a second. */\n"
        "static const struct {\n    int axis;\n    float scale;\n} cila_channels[] = {\n"
        f"{''.join(rows)}}};\n"
    )

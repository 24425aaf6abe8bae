"""`cila flash --arduino`: the C core as a library for other people's firmware."""

import shutil
from importlib.metadata import version
from pathlib import Path

import numpy as np

from cila.errors import InputError
from cila.files import write_atomically
from cila_device.board.flashing import DEFAULT_SETTINGS, BoardSettings
from cila_device.board.ports import CORE, FIRMWARE

_OPENING = "/* Made by `cila flash --arduino`. */\n#pragma once\n"


def write_library(
    folder: Path, image: bytes | None = None, settings: BoardSettings = DEFAULT_SETTINGS
) -> str:
    """The C core as an Arduino library, with `image` as the array `cila_image` in `cila_image.h`."""
    properties = folder / "library.properties"
    if folder.exists() and any(folder.iterdir()) and not (folder / "src" / "cila.h").exists():
        raise InputError(f"{folder} holds other files; name a new folder, such as {folder / 'Cila'}.")
    shutil.copytree(FIRMWARE / "arduino", folder, dirs_exist_ok=True)
    shutil.copytree(CORE, folder / "src", dirs_exist_ok=True)
    write_atomically(properties, f"{properties.read_text()}version={version('cila')}\n".encode())
    macros = "".join(f"#define {name} {value}\n" for name, value in settings.macros.items())
    write_atomically(folder / "src" / "cila_settings.h", f"{_OPENING}\n{macros}".encode())
    if not image:
        return f"Wrote the library to {folder}. Its example also needs a model: add --model FILE.onnx."
    write_atomically(folder / "src" / "cila_image.h", image_header(image).encode())
    return f"Wrote the library and a model of {len(image):,} bytes to {folder}. Open its example, Gestures."


def image_header(image: bytes) -> str:
    words = [f"0x{word:08x}," for word in np.frombuffer(image, "<u4")]
    rows = "".join(f"    {' '.join(words[start : start + 8])}\n" for start in range(0, len(words), 8))
    return f"{_OPENING}#include <stdint.h>\n\nstatic const uint32_t cila_image[] = {{\n{rows}}};\n"

"""The one file that holds a state. Reading it needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from cila.errors import StateError
from cila.files import write_atomically
from cila.formats import Format
from cila.signal import Signal
from cila.snapshot import Snapshot
from cila_train.settings import Settings

FORMAT = Format("state", 1, "learn into a new folder")
FILE_NAME = "state.safetensors"

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Header:
    signal: Signal
    labels: tuple[str, ...]
    settings: Settings
    format: int = FORMAT.version


def exists(folder: Path) -> bool:
    return (folder / FILE_NAME).exists()


def write(folder: Path, header: Header, arrays: Arrays, snapshot: Snapshot) -> None:
    texts = {"header": msgspec.json.encode(header), "snapshot": snapshot.data}
    arrays = arrays | {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}
    write_atomically(folder / FILE_NAME, safetensors.numpy.save(arrays), private=True)


def read(folder: Path) -> tuple[Header, Arrays, Snapshot]:
    if not exists(folder):
        raise StateError(f"{folder} holds no state; `cila learn PATH --state {folder}` makes one.")
    path = folder / FILE_NAME
    try:
        arrays = safetensors.numpy.load_file(path)
        text, snapshot = arrays.pop("header").tobytes(), arrays.pop("snapshot").tobytes()
        return FORMAT.decode(text, Header, path), arrays, Snapshot(snapshot, str(path))
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, UnicodeDecodeError) as error:
        raise StateError(
            f"{path} is damaged; restore it from a backup, or learn into a new folder."
        ) from error

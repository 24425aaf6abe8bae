"""The one file that holds a state. Reading it needs no torch."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from cila.errors import StateError
from cila.files import write_atomically
from cila.formats import Format
from cila.plausibility import Scale
from cila.reading import ReadOptions
from cila.signal import Signal
from cila.snapshot import Snapshot
from cila_train.settings import Settings

FORMAT = Format("state", 3, "go back a step with `cila undo`, or learn into a new folder")
FILE_NAME = "state.safetensors"

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Notes:
    """What `cila learn` remembers beside the model."""

    options: ReadOptions = field(default_factory=ReadOptions)
    step: int = 0  # How many increments and edits have been saved; 0 if nobody counted.
    description: str = ""  # What the last of them did.
    digests: dict[str, bytes] = field(default_factory=dict)  # Of each class's learned segments, end to end.


@dataclass(frozen=True)
class Header:
    signal: Signal
    labels: tuple[str, ...]
    settings: Settings
    scales: dict[str, Scale] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)
    checksum: str = FORMAT.blank_checksum
    format: int = FORMAT.version


def exists(folder: Path) -> bool:
    return (folder / FILE_NAME).exists()


def write_file(path: Path, header: Header, arrays: Arrays, snapshot: Snapshot) -> None:
    header = replace(header, checksum=FORMAT.blank_checksum, format=FORMAT.version)
    texts = {"header": msgspec.json.encode(header), "snapshot": snapshot.data}
    arrays = arrays | {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}
    write_atomically(path, FORMAT.with_checksum(safetensors.numpy.save(arrays)), private=True)


def read(folder: Path) -> tuple[Header, Arrays, Snapshot]:
    if not exists(folder):
        raise StateError(f"{folder} holds no state; `cila learn PATH --state {folder}` makes one.")
    return read_file(folder / FILE_NAME)


def read_file(path: Path) -> tuple[Header, Arrays, Snapshot]:
    FORMAT.verify(data := path.read_bytes(), path)
    try:
        arrays = safetensors.numpy.load(data)
        text, snapshot = arrays.pop("header").tobytes(), arrays.pop("snapshot").tobytes()
    except (safetensors.SafetensorError, KeyError) as error:
        raise FORMAT.damaged(path) from error
    header = FORMAT.decode(text, Header, path)
    if header.format == 1:
        header = replace(header, signal=replace(header.signal, kind=_kind_in_format_1(header.signal)))
    return header, arrays, Snapshot(snapshot, str(path))


def _kind_in_format_1(signal: Signal) -> str:
    """Format 1 stores no kind. Its encoder was built for the one that these rules give."""
    if signal.window == 1:
        return "table"
    if len(signal.channels) == 1 and signal.rate_hz >= 4000 and signal.window >= 2048:
        return "sound"
    subcarriers = all(re.match(r"csi|sub|sc_?\d|amp", name, re.IGNORECASE) for name in signal.channels)
    return "csi" if subcarriers and len(signal.channels) >= 16 else "activity"

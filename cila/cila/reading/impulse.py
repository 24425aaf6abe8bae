"""Edge Impulse's JSON samples and its `info.labels`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import numpy as np

from cila.errors import InputError
from cila.reading.layout import LARGEST_VALUE
from cila.reading.rows import Rejects, Rows
from cila.reading.text import open_text

MAX_JSON_BYTES = 32_000_000  # JSON is read whole, and takes over ten times its size.

T = TypeVar("T")


class _Axis(msgspec.Struct):
    name: str
    units: str | None = None


class Payload(msgspec.Struct):
    interval_ms: Annotated[float, msgspec.Meta(gt=0)]
    sensors: list[_Axis]
    values: list[list[float | None] | float | None]

    def rows(self, rejects: Rejects) -> Rows:
        """JSON has no lines to speak of, so samples are numbered instead."""
        values = np.full((len(self.values), len(self.sensors)), np.nan)
        for index, sample in enumerate(self.values):
            if (len(sample) if isinstance(sample, list) else 1) == len(self.sensors):
                values[index] = sample
        read = (np.abs(values) < LARGEST_VALUE).all(axis=1)
        for index in np.flatnonzero(~read).tolist():
            rejects.add(index + 1, "this sample lacks a number for each sensor")
        lines = np.flatnonzero(read) + 1
        return replace(Rows.of(values[read].astype(np.float32), lines), breaks=np.diff(lines, prepend=0) > 2)


class Span(msgspec.Struct, rename="camel"):
    label: str
    start_index: int
    end_index: int  # Inclusive.


class Labelling(msgspec.Struct):
    """One label for a whole file, one for each span of it, or neither."""

    label: str | None = None
    labels: list[Span] = []


class _Sample(msgspec.Struct):
    payload: Payload


class _Listed(msgspec.Struct):
    path: str
    label: Labelling


class _Info(msgspec.Struct):
    files: list[_Listed]


def _load(path: Path, kind: type[T], what: str) -> T:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"it is over the {MAX_JSON_BYTES // 10**6} MB that JSON may take; export it as CSV.")
    with open_text(path) as file:
        try:
            return msgspec.json.decode(file.read().lstrip("\ufeff"), type=kind, strict=False)
        except msgspec.DecodeError as error:
            raise InputError(f"it is not {what} ({error}); export it again.") from error


def read_payload(path: Path) -> Payload:
    return _load(path, _Sample, "an Edge Impulse sample").payload


def read_labels(folder: Path) -> dict[Path, Labelling]:
    """What the folder's `info.labels` says of each file, if it has one."""
    if not (path := folder / "info.labels").is_file():
        return {}
    try:
        return {folder / file.path: file.label for file in _load(path, _Info, "a list of labels").files}
    except InputError as error:
        raise InputError(f"{path}: {error}") from error

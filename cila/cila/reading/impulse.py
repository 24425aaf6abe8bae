"""Edge Impulse's samples, in JSON or CBOR, and its lists of labels."""

from dataclasses import replace
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from cila.errors import InputError
from cila.reading.files import File, Parts, Tree
from cila.reading.layout import LARGEST_VALUE
from cila.reading.rows import Rejects, Rows
from cila.reading.text import NoTableError, encoding_of

MAX_JSON_BYTES = 32_000_000  # JSON is read whole, and takes over ten times its size.

T = TypeVar("T")


class _Axis(msgspec.Struct):
    name: str
    units: str | None = None


class Payload(msgspec.Struct):
    interval_ms: Annotated[float, msgspec.Meta(gt=0)]
    sensors: list[_Axis]
    values: list[list[float | None] | float | None]

    def rows(self, columns: list[int], rejects: Rejects) -> Rows:
        """The values of some sensors. There are no lines, so the samples are numbered instead."""
        values = np.full((len(self.values), len(self.sensors)), np.nan)
        for index, sample in enumerate(self.values):
            if (len(sample) if isinstance(sample, list) else 1) == len(self.sensors):
                values[index] = sample
        values = values[:, columns]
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


class Listing(msgspec.Struct):
    path: str
    label: Labelling
    category: str = ""  # Its split.


class _Info(msgspec.Struct):
    files: list[Listing]


class _StructuredLabels(msgspec.Struct, rename="camel"):
    structured_labels: dict[str, list[Span]]


def read_payload(file: File) -> Payload:
    sample = _decode(file)
    if not isinstance(sample, dict) or "payload" not in sample:
        raise NoTableError("it is not an Edge Impulse sample; save its values as CSV.")
    return _convert(sample["payload"], Payload, "an Edge Impulse sample")


def read_labels(tree: Tree, folder: Parts) -> dict[Parts, Listing]:
    """What the folder's `info.labels` and `structured_labels.labels` say of each file."""
    listings: dict[str, Listing] = {}
    try:
        if file := tree.find((*folder, "info.labels")):
            listings = {each.path: each for each in _convert(_decode(file), _Info, "a list of labels").files}
        if file := tree.find((*folder, "structured_labels.labels")):
            structured = _convert(_decode(file), _StructuredLabels, "a list of labels")
            for path, spans in structured.structured_labels.items():
                category = listings[path].category if path in listings else ""
                listings[path] = Listing(path, Labelling(labels=spans), category)
    except InputError as error:
        raise InputError(f"{file.name if file else folder[-1]}: {error}") from error
    return {(*folder, *path.removeprefix("./").split("/")): each for path, each in listings.items()}


def _decode(file: File) -> Any:
    data = file.read(MAX_JSON_BYTES, "JSON or CBOR")
    if file.suffix == ".cbor":
        import cbor2  # Here, since few users need it.

        try:
            return cbor2.loads(data)
        except (cbor2.CBORDecodeError, RecursionError) as error:
            raise InputError(f"it is not valid CBOR ({error}); export it again.") from error
    text = data.decode(encoding_of(data), "replace").lstrip("\ufeff")
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        # A logger's own JSON may be skipped however broken it is, but a damaged sample may not.
        kind = InputError if '"payload"' in text else NoTableError
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise kind(f"it cannot be read as JSON ({reason}); export it again.") from error


def _convert(value: object, kind: type[T], what: str) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"it is not {what} ({error}); export it again.") from error

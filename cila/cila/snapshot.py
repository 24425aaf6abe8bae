"""A snapshot: one ONNX file from raw windows to scores, with its metadata in the metadata."""

from pathlib import Path
from typing import Self

import msgspec
import numpy as np
import onnxruntime

from cila.errors import InputError, StateError
from cila.files import write_atomically
from cila.formats import Format
from cila.signal import Floats, Signal

FORMAT = Format("snapshot", 1, "make one with `cila export`")
METADATA_KEY = "cila"
MAX_SNAPSHOT_BYTES = 8_000_000
_PRODUCER = b"\x12\x04cila"  # As an ONNX file's first bytes name the program that wrote it.
_BATCH_SAMPLES = 200_000  # Keeps a batch's activations in the processor's cache.


class Metadata(msgspec.Struct, frozen=True, kw_only=True):
    """All that a device must know, beside the graph, to use a snapshot."""

    signal: Signal
    labels: tuple[str, ...]
    encoder_id: str  # Embeddings are comparable only under one id.
    # A window whose squared distance to every prototype is larger is unknown.
    unknown_threshold: float = msgspec.field(name="reach")
    temperature: float  # Squared distances over this are negative log odds.
    checksum: str = FORMAT.blank_checksum
    format: int = FORMAT.version


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    """On one thread: a window is too small to share out, and idle threads would spin."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Snapshot:
    """A loaded snapshot. `prototypes` is shaped (labels, dimensions)."""

    def __init__(self, data: bytes, name: str = "The file") -> None:
        if len(data) > MAX_SNAPSHOT_BYTES:
            raise StateError(f"{name} is larger than a snapshot may be ({MAX_SNAPSHOT_BYTES:,} bytes).")
        FORMAT.verify(data, name)
        self.data = data
        try:
            self._session = open_session(data)
            text = self._session.get_modelmeta().custom_metadata_map[METADATA_KEY]
            self.metadata = FORMAT.decode(text, Metadata, name)
            signal = self.metadata.signal
            silence = np.zeros((1, len(signal.channels), signal.window), np.float32)
            self.prototypes: Floats = self._session.run(["prototypes"], {"windows": silence})[0]
        except StateError:
            raise
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise FORMAT.damaged(name) from error
        self._batch = max(1, _BATCH_SAMPLES // silence.size)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        """An onnxruntime session cannot be pickled, as scikit-learn's parallel jobs would."""
        return type(self), (self.data,)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        with Path(path).open("rb") as file:
            return cls(file.read(MAX_SNAPSHOT_BYTES + 1), str(path))

    def save(self, path: Path | str) -> None:
        """Write the ONNX file. It replaces only an earlier snapshot, so that a slip costs no other file."""
        if (path := Path(path)).suffix.lower() != ".onnx":
            raise InputError(f"A snapshot's name ends in .onnx; try {path.with_suffix('.onnx')}.")
        if path.exists() and path.stat().st_size:
            with path.open("rb") as file:
                if _PRODUCER not in file.read(16):
                    raise InputError(f"{path} is not a Cila snapshot; remove it, or choose another name.")
        write_atomically(path, self.data)

    def embed(self, windows: Floats) -> Floats:
        """From (count, channels, window) to (count, dimensions)."""
        if len(windows) > self._batch:
            starts = range(0, len(windows), self._batch)
            return np.concatenate([self.embed(windows[i : i + self._batch]) for i in starts])
        if not len(windows):
            return self.prototypes[:0]
        embeddings: Floats = self._session.run(["embedding"], {"windows": np.ascontiguousarray(windows)})[0]
        return embeddings

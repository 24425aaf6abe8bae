"""A snapshot: one ONNX file from raw windows to scores, with its metadata in the metadata."""

import re
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np
import onnxruntime

from cila.errors import InputError, StateError
from cila.files import write_atomically
from cila.formats import Format
from cila.kinds import TAKE_KINDS
from cila.reading.options import ReadOptions
from cila.signal import Floats, Signal

FORMAT = Format("snapshot", 1, "make one with `cila export`")
METADATA_KEY = "cila"
MAX_SNAPSHOT_BYTES = 8_000_000
_PRODUCER = b"\x12\x04cila"  # As an ONNX file's first bytes name the program that wrote it.
_TOO_NEW = re.compile(r"Unsupported model IR version|[Oo]pset \d+ is under development")
_BATCH_SAMPLES = 200_000  # Keeps a batch's activations in the processor's cache.


class Metadata(msgspec.Struct, frozen=True, kw_only=True):
    """All that a device must know, beside the graph, to use a snapshot."""

    signal: Signal
    labels: tuple[str, ...]
    encoder_id: str  # Embeddings are comparable only under one id.
    # A window whose squared distance to every prototype is larger is unknown.
    unknown_threshold: float = msgspec.field(name="reach")
    temperature: float  # Squared distances over this are negative log odds.
    has_centres: bool = False  # Whether `anomaly` also rests on centres among the statistics.
    device_threshold: float = 0.0  # In radii of a device's own centres. It is 0 with no `statistics` output.
    options: ReadOptions = msgspec.field(default_factory=ReadOptions)  # With which it read its recordings.
    checksum: str = FORMAT.blank_checksum
    format: int = FORMAT.version


class Outputs(NamedTuple):
    """What a snapshot makes of some windows, with a row for each."""

    embeddings: Floats
    statistics: Floats  # The features that no training changes.
    anomalies: Floats  # At 1 or more, a window is like no class of the snapshot.
    # The log odds that a window's middle holds a whole gesture or word. Empty for the other kinds.
    presences: Floats = np.empty(0, np.float32)


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    """On one thread: a window is too small to share out, and idle threads would spin."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Snapshot:
    """A loaded snapshot. `prototypes` is shaped (labels, dimensions), and `deviations` (statistics,)."""

    prototypes: Floats
    deviations: Floats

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
            constants = ["prototypes", "deviations"] if self.metadata.device_threshold else ["prototypes"]
            self.prototypes, *deviations = self._session.run(constants, {"windows": silence})
            self.deviations = deviations[0] if deviations else np.empty(0, np.float32)
        except StateError:
            raise
        except Exception as error:  # onnxruntime's errors share no narrower base.
            if self.begins(data) and _TOO_NEW.search(str(error)):
                raise StateError(
                    f"{name} is in a newer ONNX format than onnxruntime {onnxruntime.__version__} reads; "
                    "upgrade onnxruntime, or export it again with this Cila."
                ) from error
            raise FORMAT.damaged(name) from error
        self._batch = max(1, _BATCH_SAMPLES // silence.size)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        """An onnxruntime session cannot be pickled, as scikit-learn's parallel jobs would."""
        return type(self), (self.data,)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        if Path(path).is_dir():
            raise InputError(f"{path} is a folder. If it is a state, `cila export` writes its snapshot.")
        with Path(path).open("rb") as file:
            return cls(file.read(MAX_SNAPSHOT_BYTES + 1), str(path))

    @staticmethod
    def begins(start: bytes) -> bool:
        """Whether a file with these first bytes is a snapshot, whole or not."""
        return _PRODUCER in start[:16]

    def save(self, path: Path | str) -> None:
        """Write the ONNX file. It replaces only an earlier snapshot, so that a slip costs no other file."""
        if (path := Path(path)).suffix.lower() != ".onnx":
            raise InputError(f"A snapshot's name ends in .onnx; try {path.with_suffix('.onnx')}.")
        if path.exists() and path.stat().st_size:
            with path.open("rb") as file:
                if not self.begins(file.read(16)):
                    raise InputError(f"{path} is not a Cila snapshot; remove it, or choose another name.")
        write_atomically(path, self.data)

    def run(self, windows: Floats) -> Outputs:
        """For windows shaped (count, channels, window)."""
        if len(windows) > self._batch:
            parts = [self.run(windows[i : i + self._batch]) for i in range(0, len(windows), self._batch)]
            return Outputs(*map(np.concatenate, zip(*parts, strict=True)))
        if not len(windows):
            return Outputs(self.prototypes[:0], self.deviations[None][:0], self.deviations[:0])
        inputs = {"windows": np.ascontiguousarray(windows)}
        if self.metadata.device_threshold:
            presence = ["presence"] if self.metadata.signal.kind in TAKE_KINDS else []
            return Outputs(*self._session.run(["embedding", "statistics", "anomaly", *presence], inputs))
        # The first snapshots have neither of the other two outputs.
        [embeddings] = self._session.run(["embedding"], inputs)
        distances = np.square(embeddings[:, None] - self.prototypes).sum(2).min(1)
        return Outputs(embeddings, embeddings[:, :0], distances / self.metadata.unknown_threshold)

    def embed(self, windows: Floats) -> Floats:
        """From (count, channels, window) to (count, dimensions)."""
        return self.run(windows).embeddings

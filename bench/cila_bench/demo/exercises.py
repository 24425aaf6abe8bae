"""The smartwatch recordings that seglearn ships: ten people doing seven shoulder exercises with each arm."""

import hashlib
import io
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from cila.errors import InputError
from cila.signal import Segment, Signal
from cila_bench.sensors.recordings import Recordings

SIGNAL = Signal(("ax", "ay", "az", "gx", "gy", "gz"), ("",) * 6, 50.0, 128)
CREDIT = "Burns et al., from the seglearn package"

_SHA256 = "eb122f23cdf06ef6bd6c6c5312958ec5cf9d038e2e6d457b8081662c75a42537"
_LABELS = {
    "PEN": "pendulum",
    "ABD": "abduction",
    "FEL": "forward-elevation",
    "IR": "internal-rotation",
    "ER": "external-rotation",
    "TRAP": "trapezius",
    "ROW": "row",
}


def exercises(path: Path | None = None) -> Recordings:
    data = (path := path or _installed()).read_bytes()
    # The file is a pickle, which can run code, so only these very bytes are opened.
    if hashlib.sha256(data).hexdigest() != _SHA256:
        raise InputError(f"{path} is not the file that seglearn 1.2.5 ships; install that version again.")
    found = np.load(io.BytesIO(data), allow_pickle=True).item()
    return Recordings(
        SIGNAL,
        [
            Segment(samples.astype(np.float32), _LABELS[found["y_labels"][number]], f"person{person}")
            for samples, number, person in zip(found["X"], found["y"], found["subject"], strict=True)
        ],
    )


def _installed() -> Path:
    """Found without importing seglearn, which would load scikit-learn and pandas."""
    if not (spec := find_spec("seglearn")) or not spec.origin:
        raise ModuleNotFoundError(name="seglearn")
    return Path(spec.origin).parent / "data" / "watch_dataset.npy"

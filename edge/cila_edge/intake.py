"""Uploads into the store: each window once and as it came, even if the fleet cannot learn from it."""

import numpy as np

from cila.messages import Ack, Samples, Upload
from cila_edge.store import Store
from cila_edge.store.signals import OUT_OF_RANGE

_LARGEST_VALUE = 1e12  # No sensor gives more, and the square of much more would overflow float32.
_LONGEST_PROBLEM = 300  # Characters. An `Ack` has room for 400.


def take(store: Store, device: str, upload: Upload) -> tuple[int, Ack]:
    """Store the new windows, within the caller's transaction. Returns their number and the `Ack`."""
    new = {
        window.sequence: window for window in store.windows.unseen(device, upload.session_id, upload.windows)
    }
    explanation = ""
    for window in upload.windows:
        problem = _problem(store, window.samples)
        if new.get(window.sequence) is window:
            store.windows.receive(device, upload.session_id, window, problem)
        if problem:  # Also for a repeated window, since the first `Ack` may have been lost.
            explanation = f"this device's signal does not suit the fleet, as {problem}."
    return len(new), Ack(upload.session_id, upload.windows[-1].sequence, explanation)


def _problem(store: Store, samples: Samples) -> str | None:
    if np.abs(samples.array).max() > _LARGEST_VALUE or abs(samples.start_s) > _LARGEST_VALUE:
        return OUT_OF_RANGE
    problem = store.signals.problem(samples.signal)
    return problem and problem[:_LONGEST_PROBLEM]

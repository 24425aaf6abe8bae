"""Uploads into the store: once each, in the fleet's channel order, or refused for a stated reason."""

import functools
from collections import Counter
from dataclasses import replace

import numpy as np

from cila.compatibility import RATE_TOLERANCE
from cila.messages import Upload
from cila.reading.cells import name_key
from cila.reading.units import disagreement
from cila.signal import Signal
from cila_edge.store import Store

_LARGEST_SAMPLE = 1e12  # Past any sensor, and its square would soon be past float32.


def take(store: Store, device: str, upload: Upload) -> Counter[str]:
    """Store the windows that are new, within the caller's transaction. Counts "stored" and each refusal."""
    counts = Counter[str]()
    signal = store.facts.signal
    for window in store.windows.unseen(device, upload.session_id, upload.windows):
        found, samples = window.samples.signal, window.samples.array
        if np.abs(samples).max() > _LARGEST_SAMPLE or abs(window.samples.start_s) > _LARGEST_SAMPLE:
            counts["range"] += 1
            continue
        if signal is None:
            store.facts.signal = signal = found
        if (order := _channel_order(found, signal)) is None:
            counts["signal"] += 1
            continue
        store.windows.receive(device, upload.session_id, window, samples[:, order])
        counts["stored"] += 1
    return counts


@functools.lru_cache(64)
def _channel_order(found: Signal, wanted: Signal) -> list[int] | None:
    """Where each of `wanted`'s channels is in `found`; None if it is another signal."""
    theirs, ours = ([name_key(name) for name in signal.channels] for signal in (found, wanted))
    if sorted(theirs) != sorted(ours) or found.window != wanted.window:
        return None
    if abs(found.rate_hz / wanted.rate_hz - 1) > RATE_TOLERANCE:
        return None
    order = list(range(len(ours))) if theirs == ours else [theirs.index(key) for key in ours]
    stated = replace(wanted, units=tuple(found.units[index] for index in order), shown=())
    return None if disagreement(stated, replace(wanted, shown=())) else order

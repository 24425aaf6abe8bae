"""Made-up gestures and words, as takes and as streams."""

import numpy as np
import soundfile

from cila.signal import Signal

RATE, SOUND_RATE = 50, 8000
GESTURE = Signal(("ax", "ay", "az"), ("",) * 3, RATE, 80, kind="gesture")
KEYWORD = Signal(("sound",), ("",), SOUND_RATE, SOUND_RATE, kind="keyword")
# For each axis, the half waves in a take; a negative number starts the other way.
STROKES = {
    "left": (2, 0, 0),
    "right": (-2, 0, 0),
    "circle": (2, 3, 0),
    "lift": (0, 0, 2),
    "zigzag": (0, 5, 1),
}
TUNES = {"rise": (400, 1500), "fall": (1500, 400), "high": (2500, 2600), "low": (250, 300)}  # In Hz.


def take(label, rng):
    if label in TUNES:
        count = int(SOUND_RATE * rng.uniform(0.35, 0.5))
        phase = (
            2 * np.pi * np.cumsum(np.linspace(*TUNES[label], count) * rng.uniform(0.95, 1.05)) / SOUND_RATE
        )
        return np.float32(rng.uniform(0.2, 0.6) * np.sin(phase) * np.hanning(count))[:, None]
    time = np.linspace(0, np.pi, rng.integers(45, 65))[:, None]
    motion = np.sin(time * STROKES[label]) * np.sin(time) * rng.uniform(4, 6)
    return np.float32(motion + rest(len(time) / RATE, rng))


def rest(seconds, rng, *, sound=False):
    if sound:
        return np.float32(rng.normal(0, 0.002, (int(seconds * SOUND_RATE), 1)))
    return np.float32(rng.normal((0, 0, 9.81), 0.05, (round(seconds * RATE), 3)))


def stream(labels, rng):
    """The samples, and the second at which each take starts and stops."""
    sound = labels[0] in TUNES
    parts = [rest(2, rng, sound=sound)]
    for label in labels:
        parts += [take(label, rng), rest(rng.uniform(1.5, 2), rng, sound=sound)]
    edges = np.cumsum([len(part) for part in parts]) / (SOUND_RATE if sound else RATE)
    return np.concatenate(parts), edges[:-1].reshape(-1, 2)


def write(path, *takes):
    """A WAV file, or a CSV file with a blank line between takes. `path` has no suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if takes[0].shape[1] == 1:
        soundfile.write(path := path.with_suffix(".wav"), np.concatenate(takes), SOUND_RATE)
        return path
    lines, times = ["time_ms,ax,ay,az"], iter(range(0, 10**9, 1000 // RATE))
    for samples in takes:
        lines += [*(f"{next(times)},{x:.3f},{y:.3f},{z:.3f}" for x, y, z in samples), ""]
    (path := path.with_suffix(".csv")).write_text("\n".join(lines))
    return path


def write_takes(folder, labels, count, rng):
    for label in labels:
        for number in range(count):
            write(folder / label / str(number), take(label, rng))
    return folder

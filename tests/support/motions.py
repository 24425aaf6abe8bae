"""Made-up movements of a six-axis sensor, which any working learner tells apart."""

import zlib

import numpy as np

from cila.signal import Segment, Signal

SIGNAL = Signal(("ax", "ay", "az", "gx", "gy", "gz"), ("",) * 6, 50.0, 128)

# A frequency in Hz, and each channel's amplitude.
MOTIONS = {
    "still": (1.0, [0, 0, 0, 0, 0, 0]),
    "walk": (1.8, [0.5, 0.3, 2.5, 0.2, 0.8, 0.1]),
    "shake": (7.0, [8.0, 1.0, 1.0, 0.5, 0.5, 3.0]),
    "wave": (0.8, [0.5, 4.0, 0.5, 3.0, 0.2, 0.2]),
    "spin": (3.5, [2.0, 2.0, 0.1, 0.1, 0.1, 6.0]),
}


def segment(label, windows=20, seed=0):
    random = np.random.default_rng([seed, zlib.crc32(label.encode())])
    hertz, amplitudes = MOTIONS[label]
    count = windows * SIGNAL.window
    seconds = np.arange(count) / SIGNAL.rate_hz
    pace = hertz * (1 + 0.08 * np.sin(0.4 * seconds + random.uniform(0, 7)))
    phase = 2 * np.pi * np.cumsum(pace)[:, None] / SIGNAL.rate_hz + np.arange(6)
    samples = np.sin(phase) * amplitudes + random.normal(0, 0.05, (count, 6)) + [0, 0, 9.81, 0, 0, 0]
    return Segment(samples.astype(np.float32), label, f"{label}-{seed}")


def windows(label, count=20, seed=0):
    return segment(label, count, seed).windows(SIGNAL.window, SIGNAL.window)


def write_csv(path, segment):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([np.arange(len(segment.samples)) * 1000 / SIGNAL.rate_hz, segment.samples])
    np.savetxt(path, table, "%.7g", ",", header=",".join(["time_ms", *SIGNAL.channels]), comments="")
    return path

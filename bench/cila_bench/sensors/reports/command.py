"""A whole stream through the real `cila learn`, with its start-up, reading, check, export and saving."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from cila.errors import CilaError
from cila.kinds import choose_kind
from cila.signal import Segment, Signal
from cila_bench.methods.variants import Variant
from cila_bench.sensors.isolation import peak_mb
from cila_bench.sensors.run import Figures
from cila_bench.sensors.streams import Stream


def through_the_command(stream: Stream, settings: Variant) -> Figures:
    """Call it in a process that has had no children, or their time and memory would count too."""
    options = {
        "window": stream.signal.window,
        "replay-windows": settings.replay_windows,
        "seed": settings.seed,
        "kind": choose_kind(stream.signal)[0],
    }
    learn = [
        sys.executable,
        "-m",
        "cila_cli",
        "learn",
        *(f"--{name}={each}" for name, each in options.items()),
    ]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        for number, increment in enumerate(stream.increments):
            folder = Path(scratch, str(number))
            for index, segment in enumerate(increment):
                # Classes go by number, since a label need not be fit to name a folder.
                path = folder / f"{stream.labels.index(str(segment.label)):03}" / f"{index:05}.csv"
                _write(path, segment, stream.signal)
            done = subprocess.run(
                [*learn, str(folder), f"--state={scratch}/state"],
                capture_output=True,
                text=True,
                env=one_thread,
            )
            if done.returncode:
                raise CilaError(f"`cila learn` failed: {done.stderr.strip().rpartition(chr(10))[2]}")
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {"cpu_s": usage.ru_utime + usage.ru_stime, "peak_mb": peak_mb(resource.RUSAGE_CHILDREN)}


def _write(path: Path, segment: Segment, signal: Signal) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([np.arange(len(segment.samples)) * 1000 / signal.rate_hz, segment.samples])
    formats = ["%.12g"] + ["%.7g"] * len(signal.channels)
    np.savetxt(path, table, formats, ",", header=",".join(["time_ms", *signal.channels]), comments="")

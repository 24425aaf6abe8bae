"""A whole program that spots and learns four gestures of three axes, as a product would ship it."""

import ctypes
import os
import time
from pathlib import Path

import numpy as np

from cila.errors import CilaError
from cila.head import Head
from cila.kinds import event_hop
from cila.microcontroller import Status, class_named
from cila.signal import Floats, Segment, Signal
from cila.snapshot import Snapshot
from cila.takes import takes
from cila_bench.board.costs import Figures, build_program, window_figures
from cila_bench.board.spotting import spotted_on_linux
from cila_device.board.emulator import Emulator
from cila_device.board.library import image_header
from cila_device.board.ports import STACK_BYTES, Port
from cila_export.image import build_image

SIGNAL = Signal(("ax", "ay", "az"), ("",) * 3, 62.5, 128, kind="gesture")  # No gesture has more frames.
HALF_WAVES = {
    "shake": (4, 0, 0),
    "circle": (2, 3, 0),
    "lift": (0, 0, 2),
    "zigzag": (0, 5, 1),
}  # On each axis.
UNUSED_PARTS = "-DCILA_WITHOUT=CILA_SOUND+CILA_STATES+CILA_CENTRES+CILA_FLASH"
_PATIENCE_S = 120
_STORE_FILE_BYTES = 16 * 2**20  # The emulator takes no smaller file.


class _Job(ctypes.LittleEndianStructure):
    """The start of `job_t` in standalone.c."""

    _fields_ = (
        *(
            (name, ctypes.c_uint32)
            for name in ("samples", "is_done", "status", "memory_bytes", "taught", "most_cycles")
        ),
        ("spotted", ctypes.c_uint32 * 256),
    )


def measure_standalone(port: Port, folder: Path, snapshot: Snapshot) -> Figures:
    """RAM is all that the program touches: its statics, the model's memory, and its deepest stack."""
    random, image = np.random.default_rng(1), build_image(snapshot)
    parts = [part for label in HALF_WAVES for part in (_rest(100, random), _take(label, random))]
    stream = np.concatenate([*parts, _rest(150, random)])
    (folder / "cila_image.h").write_text(image_header(image))
    firmware = build_program(port, folder, "standalone.c", flags=[UNUSED_PARTS, f"-I{folder}"])
    (store := folder / "standalone.flash").write_bytes(bytes(_Job(len(stream))) + stream.tobytes())
    os.truncate(store, _STORE_FILE_BYTES)
    with Emulator(firmware, store) as emulator:
        job = _finished(store)
        stack_bytes = emulator.stack_used_bytes()
    if job.status or job.taught < len(HALF_WAVES):
        raise CilaError(f"The gesture program learned {job.taught} classes: {Status(job.status).name}.")
    windows = Segment(stream, None).windows(SIGNAL.window, event_hop(SIGNAL))
    events = spotted_on_linux(Head(snapshot), windows)
    static_bytes = firmware.ram_bytes - STACK_BYTES
    return window_figures(job.most_cycles) | {
        "ram_bytes": static_bytes + job.memory_bytes + stack_bytes,
        "static_bytes": static_bytes,
        "memory_bytes": job.memory_bytes,
        "stack_used_bytes": stack_bytes,
        "flash_bytes": firmware.flash_bytes,
        "code_bytes": firmware.flash_bytes - len(image),
        "image_bytes": len(image),
        "events_on_linux": len(events),
        "events_on_board": sum(map(bool, job.spotted)),
        "events_agree": sum(job.spotted[at] == class_named(label).key for at, label in events.items()),
    }


def gesture_model(*, small: bool = False) -> Snapshot:
    """Briefly trained, since costs depend on the shapes."""
    from cila_export.state import State
    from cila_train.settings import Settings

    random = np.random.default_rng(0)
    recorded = [Segment(_take(label, random), label) for label in 12 * list(HALF_WAVES)]
    state = State.new(SIGNAL, Settings(steps=20, prototype_views=200, small=small))
    return state.learned([take for each in recorded for take in takes(each, SIGNAL)])[0].snapshot


def _rest(samples: int, random: np.random.Generator) -> Floats:
    return random.normal((0, 0, 9.81), 0.05, (samples, 3)).astype(np.float32)


def _take(label: str, random: np.random.Generator) -> Floats:
    phase = np.linspace(0, np.pi, random.integers(70, 100))[:, None]
    motion: Floats = np.sin(phase * HALF_WAVES[label]) * np.sin(phase) * random.uniform(4, 6)
    return motion.astype(np.float32) + _rest(len(phase), random)


def _finished(store: Path) -> _Job:
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        with store.open("rb") as file:
            if (job := _Job.from_buffer_copy(file.read(ctypes.sizeof(_Job)))).is_done:
                return job
        time.sleep(0.05)
    raise CilaError(f"The gesture program did not finish in {_PATIENCE_S} s.")

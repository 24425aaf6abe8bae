"""Instructions and bytes of the real firmware on the emulator, with every class taught."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cila.errors import CilaError, InputError
from cila.head import NORMAL_CENTRES, Head, Prediction
from cila.kinds import TAKE_KINDS
from cila.reading import gather
from cila.signal import Floats, Signal
from cila.snapshot import Snapshot
from cila_bench.board.cmsis import CmsisNetworks
from cila_bench.board.costs import NO_NORMAL, Figures, lesson_figures, size_figures, window_figures
from cila_bench.board.network import PLAIN, Networks, run_reference
from cila_bench.board.spotting import measure_spotting
from cila_bench.board.standalone import gesture_model, measure_standalone
from cila_device.board import Board
from cila_device.board.emulator import Emulator
from cila_device.board.ports import Port, build, port_named
from cila_export.image import build_image

COMPARED_WINDOWS = 300
LESSONS_PER_CLASS = 3


def measure_board(board: str, snapshot: Snapshot | None = None, recordings: Sequence[Path] = ()) -> Figures:
    """Counts are the largest seen.

    With no `snapshot`, they are of the default model for 6x128 windows and 20 classes, and those that have a
    peer are added: the reference network's, and a whole program's for four gestures.
    """
    port = port_named(board)
    if not port.machine:
        raise InputError(
            f"Only an emulator counts instructions; use --board qemu-m4, whose core is the {board}'s."
        )
    if recordings and not snapshot:
        raise InputError("Recordings need the snapshot that was learned from them; add --model FILE.onnx.")
    figures: Figures = {"board": board, "basis": "emulated"}
    with tempfile.TemporaryDirectory() as name:
        if snapshot:
            return figures | _measure_model(port, Path(name), snapshot, recordings)
        figures |= _reference_figures(port, Path(name))
        figures |= _measure_model(port, Path(name), _default_model(), ())
        for prefix, small in ("gesture", False), ("small_gesture", True):
            found = measure_standalone(port, Path(name), gesture_model(small=small))
            figures |= {f"{prefix}_{key}": value for key, value in found.items()}
    return figures


def _measure_model(port: Port, folder: Path, snapshot: Snapshot, recordings: Sequence[Path]) -> Figures:
    figures: Figures = {"classes": len(snapshot.metadata.labels)}
    if snapshot.metadata.signal.kind in TAKE_KINDS:
        return figures | measure_spotting(port, snapshot, recordings)
    image = build_image(snapshot)
    lessons, windows = _recorded(recordings, snapshot.metadata.signal) if recordings else _made_up(snapshot)
    firmware = build(port, folder / "cila.elf", flags=NO_NORMAL)
    with Emulator(firmware, folder / "flash") as emulator:
        (device := Board(emulator.link, emulated=True)).keep(image)
        head = Head(snapshot)
        before, _ = _compare(device, head, windows) if recordings else (0, 0)
        figures |= lesson_figures(device, head, lessons)
        after, window_instructions = _compare(device, head, windows)
        figures |= window_figures(window_instructions) | size_figures(firmware, emulator, image)
    with Emulator(build(port, folder / "plain.elf", flags=PLAIN), folder / "flash") as emulator:
        (device := Board(emulator.link, emulated=True)).keep(image)
        figures["plain_window_instructions"] = _compare(device, head, windows[:1])[1]
    if snapshot.metadata.device_threshold:
        figures |= _with_a_normal(port, folder, image, head, windows, compared=bool(recordings))
    if recordings:
        figures |= {
            "windows_compared": len(windows),
            "agree_before_teaching": before,
            "agree_after_teaching": after,
        }
    return figures


def _with_a_normal(
    port: Port, folder: Path, image: bytes, head: Head, windows: Floats, *, compared: bool
) -> Figures:
    """The same board with its lessons, once it has room for a normal and has filled it."""
    firmware = build(port, folder / "normal.elf")
    with Emulator(firmware, folder / "flash") as emulator:
        if not (device := Board(emulator.link, emulated=True)).keep(image).normal_room:
            return {}
        for index in tqdm(range(NORMAL_CENTRES + 1), "Learning a normal", leave=False, disable=None):
            for learner in device, head:  # Each window starts a centre, so the last one forces a merge.
                learner.learn_normal(windows[index % len(windows)][None])
        figures: Figures = {"learn_normal_instructions": device.cycles}
        device.store()
        agreed, figures["window_instructions_with_normal"] = _compare(device, head, windows)
        figures["ram_bytes_with_normal"] = firmware.ram_bytes + device.report().memory_used
        figures["stack_used_bytes_with_normal"] = emulator.stack_used_bytes()
    return figures | ({"agree_with_normal": agreed} if compared else {})


def _default_model() -> Snapshot:
    from cila_bench.device.with_torch import increment
    from cila_train.settings import Settings

    return increment(Settings(steps=10))[0]  # Costs depend on the shapes, not on how well it is trained.


def _made_up(snapshot: Snapshot) -> tuple[dict[str, Floats], Floats]:
    signal, labels = snapshot.metadata.signal, snapshot.metadata.labels
    shape = len(labels) + 4, len(signal.channels), signal.window
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    return {label: noise[index : index + 1] for index, label in enumerate(labels)}, noise[-4:]


def _recorded(paths: Sequence[Path], signal: Signal) -> tuple[dict[str, Floats], Floats]:
    """A few lessons for each label, and windows drawn from all the rest."""
    lessons: dict[str, list[Floats]] = defaultdict(list)
    rest: list[Floats] = []
    for segment in gather(paths, signal)[1]:
        for window in segment.windows(signal.window, signal.window):
            is_lesson = segment.label and len(lessons[segment.label]) < LESSONS_PER_CLASS
            (lessons[segment.label or ""] if is_lesson else rest).append(window)
    if not rest:
        raise InputError(f"The recordings need more than {LESSONS_PER_CLASS} windows of some label.")
    chosen = np.random.default_rng(0).permutation(len(rest))[:COMPARED_WINDOWS]
    return {label: np.stack(each) for label, each in lessons.items()}, np.stack([rest[i] for i in chosen])


def _reference_figures(port: Port, folder: Path) -> Figures:
    """CMSIS-NN rounds ties another way, so its outputs may lie a level from Cila's."""
    theirs, their_instructions = run_reference(CmsisNetworks(port, folder))
    ours, instructions = run_reference(Networks(port, folder))
    if theirs.shape != ours.shape or (difference := int(abs(theirs.astype(int) - ours).max())) > 1:
        raise CilaError(f"CMSIS-NN computed {theirs.tolist()} where Cila computed {ours.tolist()}.")
    return {
        "reference_network_instructions": instructions,
        "plain_reference_network_instructions": run_reference(Networks(port, folder, PLAIN))[1],
        "cmsis_nn_reference_network_instructions": their_instructions,
        "cmsis_nn_largest_difference": difference,
    }


def _answer(prediction: Prediction) -> tuple[str, str, bool]:
    return prediction.label, prediction.nearest, prediction.anomaly >= 1


def _compare(device: Board, head: Head, windows: Floats) -> tuple[int, int]:
    """How many windows get the same answer from both, and the most instructions that one took."""
    agreed = most = 0
    for window in tqdm(windows, "Comparing", leave=False, disable=None):
        [theirs], [ours] = device.predict(window[None])[0], head.classify(window[None])
        agreed += _answer(theirs) == _answer(ours)
        most = max(most, device.cycles)
    return agreed, most

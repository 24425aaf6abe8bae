"""The figures that every kind of model gets on a board."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from cila.energy import NRF52840, Cost
from cila.head import Head
from cila.signal import Floats
from cila_device.board import Board
from cila_device.board.emulator import Emulator
from cila_device.board.ports import Firmware, Port, build

_PROGRAMS = Path(__file__).parent / "programs"
NO_NORMAL = ("-DNORMAL_ROOM=0",)
Figures = dict[str, int | float | str]


def build_program(port: Port, folder: Path, *names: str, flags: Sequence[str] = ()) -> Firmware:
    """Files in programs/ take the place of the port's main.c."""
    main, *others = (str(_PROGRAMS / name) for name in names)
    port = replace(port, sources=(*port.sources, *others), linker_script=str(_PROGRAMS / "roomy.ld"))
    return build(port, folder / Path(main).with_suffix(".elf").name, main=main, flags=flags)


def lesson_figures(device: Board, head: Head, lessons: dict[str, Floats]) -> Figures:
    """Teach both. An update is a whole lesson of one window; these are the largest that each figure was."""
    most: dict[str, float] = {}
    for label, windows in tqdm(lessons.items(), "Teaching", leave=False, disable=None):
        head.teach(windows, label)
        for window in windows:
            device.teach(window[None], label)
            figures = {
                "update_instructions": device.cycles,
                "update_embedding_instructions": device.lesson_cycles.embedding,
                "update_head_step_instructions": device.lesson_cycles.head_step,
                "update_storing_instructions": device.lesson_cycles.storing,
                **_estimates("update", Cost.total("update", device.parts)),
            }
            most = {key: max(value, most.get(key, 0)) for key, value in figures.items()}
    return {**most}


def window_figures(instructions: int) -> Figures:
    return {
        "window_instructions": instructions,
        **_estimates("window", NRF52840.cost("window", instructions)),
    }


def size_figures(firmware: Firmware, emulator: Emulator, image: bytes) -> Figures:
    return {
        "ram_bytes": firmware.ram_bytes + Board(emulator.link).report().memory_used,
        "flash_bytes": firmware.flash_bytes + len(image),
        "code_bytes": firmware.flash_bytes,
        "image_bytes": len(image),
        "stack_used_bytes": emulator.stack_used_bytes(),
    }


def _estimates(name: str, cost: Cost) -> dict[str, float]:
    return {
        f"estimated_{name}_ms": round(1e3 * cost.seconds, 2),
        f"estimated_{name}_mj": round(cost.energy_mj, 4),
    }

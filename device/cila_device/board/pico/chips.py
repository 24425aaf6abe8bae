"""The two boards, how their flash and RAM are shared out, and building their firmware."""

from dataclasses import dataclass
from pathlib import Path

from cila_device.board.cmake import cmake_build
from cila_device.board.ports import PORT_FILES
from cila_device.board.sdk import PICO_SDK, pico_sdk

# Offsets in the flash. The code starts at 0. Boards keep data from MODEL_AT on, so those places cannot move.
SETTINGS_AT, MODEL_AT, STORE_AT = 0xBE000, 0xBF000, 0xE0000
SLOT_BYTES, LESSON_BYTES = 128 * 1024, 704 * 1024
MIN_RATE_HZ = 1
QUEUE_S = 10  # How long the samples can wait at the highest rate.


@dataclass(frozen=True)
class Pico:
    name: str
    sdk_board: str
    drive: str  # The name of its BOOTSEL drive, which is also the Board-ID there.
    uf2_family: int
    record_bytes: int  # Of flash. These leave the last sector free, for `uf2.RP2350_PREAMBLE`.
    model_bytes: int  # Of RAM, as is the next.
    trial_bytes: int
    max_rate_hz: int


PICOS = {
    "picow": Pico("Pico W", "pico_w", "RPI-RP2", 0xE48BFF56, 188 * 1024, 48 * 1024, 20 * 1024, 200),
    "pico2w": Pico("Pico 2 W", "pico2_w", "RP2350", 0xE48BFF59, 384 * 1024, 96 * 1024, 64 * 1024, 1000),
}


def build(pico: Pico) -> Path:
    """The folder that has firmware.elf and firmware.bin. No setting is in them, so one build serves all."""
    layout = {
        "SETTINGS_AT": SETTINGS_AT,
        "MODEL_AT": MODEL_AT,
        "STORE_AT": STORE_AT,
        "SLOT_BYTES": SLOT_BYTES,
        "LESSON_BYTES": LESSON_BYTES,
        "RECORD_BYTES": pico.record_bytes,
        "MODEL_BYTES": pico.model_bytes,
        "TRIAL_BYTES": pico.trial_bytes,
        "MIN_RATE_HZ": MIN_RATE_HZ,
        "MAX_RATE_HZ": pico.max_rate_hz,
        "QUEUE_SAMPLES": pico.max_rate_hz * QUEUE_S,
    }
    macros = ";".join(f"{name}={value}" for name, value in layout.items())
    sdk = pico_sdk()
    # The SDK would build its assembler again for each board, and optimising it takes longer than all else.
    tools = cmake_build(
        sdk / "tools/pioasm", {"CMAKE_BUILD_TYPE": "None", "PIOASM_VERSION_STRING": PICO_SDK.version}
    )
    places = {"PICO_SDK_PATH": sdk, "PIOASM": tools / "pioasm"}
    return cmake_build(PORT_FILES / "pico", {**places, "PICO_BOARD": pico.sdk_board, "LAYOUT": macros})

"""The boards that Cila has a port for, and how their firmware is built."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cila.errors import CilaError, InputError

FIRMWARE = Path(__file__).parents[1] / "firmware"
CORE, PORT_FILES = FIRMWARE / "core", FIRMWARE / "ports"
STACK_BYTES = 1040  # The deepest calls, which teach a take, need 840, and an interrupt on top of them 132.

_CORTEX_M4F = ("-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16")
_FLAGS = (
    *("-std=gnu11", "-Os", "-g", "-mthumb", "-fno-math-errno", "-Wall", "-Wextra"),
    *("-ffunction-sections", "-fdata-sections", "-nostartfiles", "--specs=nano.specs"),
)
_LINKING = "-Wl,--gc-sections", f"-Wl,--defsym=stack_bytes={STACK_BYTES}"
_TOOLCHAIN = "gcc-arm-none-eabi libnewlib-arm-none-eabi"


@dataclass(frozen=True)
class Port:
    """A board's files in firmware/ports, and either the QEMU machine or the pyOCD target that runs them."""

    sources: tuple[str, ...]
    linker_script: str
    machine: str = ""
    target: str = ""
    usb_vendor: int = 0  # Of its serial port.
    cpu: tuple[str, ...] = _CORTEX_M4F


PORTS = {
    "qemu-m4": Port(("qemu_m4.c",), "qemu_m4.ld", machine="mps2-an386"),
    "nrf52840dk": Port(("nrf52840dk.c", "nrf.c"), "nrf52840dk.ld", target="nrf52840", usb_vendor=0x1366),
}


@dataclass(frozen=True)
class Firmware:
    """A linked program. `ram_bytes` has its stack and statics, but not the memory that a model takes."""

    port: Port
    elf: Path
    flash_bytes: int
    ram_bytes: int


def port_named(board: str) -> Port:
    if board not in PORTS:
        raise InputError(f"There is no port for '{board}'; choose {' or '.join(PORTS)}.")
    return PORTS[board]


def tool(name: str, packages: str) -> str:
    """Where a program is, or else the command that installs it."""
    if (path := shutil.which(name)) is None:
        raise CilaError(f"{name} is not installed; on Debian or Ubuntu, run: sudo apt install {packages}")
    return path


def build(port: Port, elf: Path, *, main: str = "main.c", flags: Sequence[str] = ()) -> Firmware:
    """Compile and link. The linker checks that the code fits beside the model slots."""
    elf.parent.mkdir(parents=True, exist_ok=True)
    sources = [
        *sorted(CORE.glob("*.c")),
        *(PORT_FILES / name for name in (main, "cortex_m.c", *port.sources)),
    ]
    places = [f"-I{CORE}", f"-I{PORT_FILES}", f"-L{PORT_FILES}", f"-T{PORT_FILES / port.linker_script}"]
    _run("arm-none-eabi-gcc", *_FLAGS, *port.cpu, *flags, *_LINKING, *places, *sources, "-lm", "-o", elf)
    code, data, zeroed = map(int, _run("arm-none-eabi-size", elf).splitlines()[1].split()[:3])
    return Firmware(port, elf, flash_bytes=code + data, ram_bytes=data + zeroed)


def _run(name: str, *words: str | Path) -> str:
    result = subprocess.run([tool(name, _TOOLCHAIN), *words], capture_output=True, text=True, check=False)
    if result.returncode:
        raise CilaError(f"The firmware did not build; it needs {_TOOLCHAIN}.\n{result.stderr.strip()}")
    return result.stdout

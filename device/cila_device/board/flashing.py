"""`cila flash` for a microcontroller: build, flash, shake hands, and check a known window."""

import logging
import shlex
import tempfile
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from serial.tools.list_ports import comports

from cila.errors import CilaError, InputError
from cila.microcontroller import Kind, Report
from cila.signal import Floats
from cila_device.board.bridge import Board
from cila_device.board.emulator import Emulator
from cila_device.board.link import SerialLink, SerialPort
from cila_device.board.ports import FIRMWARE, Firmware, Port, build, port_named

log = logging.getLogger(__name__)

CHECK_IMAGE = FIRMWARE / "check.image"  # A small model of made-up signals, for a board that is given none.
_HEAD_LESSON = 2**64 - 2  # The number under which a board is taught a head.


@dataclass(frozen=True)
class BoardSettings:
    """What is compiled into the firmware, through `cila_settings.h`. `cila_config_t` explains both."""

    settle_s: float = 0.0
    sensitivity: float = 1.0

    @property
    def macros(self) -> dict[str, str]:
        return {f"CILA_{name.upper()}": f"{float(value)!r}f" for name, value in asdict(self).items()}

    @property
    def flags(self) -> list[str]:
        return [f"-D{name}={value}" for name, value in self.macros.items()]


DEFAULT_SETTINGS = BoardSettings()


class HeadForBoard(NamedTuple):
    lessons: list[tuple[str, Floats]]  # A label and a window each, oldest first.
    image_with_normal: bytes | None  # The model with only the normal built in, which carries it to the board.


def flash(
    board: str,
    image: bytes | None = None,
    *,
    port: str | None = None,
    settings: BoardSettings = DEFAULT_SETTINGS,
    head: HeadForBoard | None = None,
    model_file: Path = Path("FILE.onnx"),
) -> str:
    """Returns a summary. The board keeps its lessons, its normal and, without an `image`, its model.

    A `head` is taught as well, and its normal takes the place of the board's.
    `model_file` is the snapshot that the summary names.
    """
    chip = port_named(board)
    if port and chip.machine:
        raise InputError(f"{board} is emulated and makes its own port; leave --port out.")
    with ExitStack() as stack:
        log.info("Building the firmware for %s...", board)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        firmware = build(chip, folder / "cila.elf", flags=settings.flags)
        if chip.machine:
            link = stack.enter_context(Emulator(firmware)).link
        else:
            _program(firmware)
            port = port or _find_port(chip)
            link = SerialLink(stack.enter_context(closing(SerialPort(port))), port)
        log.info("Sending a model to %s...", link.name)
        device = Board(link)
        if image:
            device.keep(image)
            if head:
                log.info("Teaching it the head...")
                teach_head(device, head)
        else:
            device.try_out(CHECK_IMAGE.read_bytes())
            device.revert()
        report = device.report()
    lines = [f"{board} runs {firmware.flash_bytes:,} bytes of firmware, and gets the known window right."]
    if image:
        lines += [
            f"Model: {len(image):,} of {report.slot_bytes:,} bytes of flash",
            f"Memory: {report.memory_used:,} of {report.memory_bytes:,} bytes",
            f"Lessons: {report.lessons} of {report.lesson_room} taught windows",
            f"Normal: {_normal(report)}",
        ]
    if head and len(head.lessons) > report.lesson_room:
        lines.append(
            f"The head has {len(head.lessons)} windows in use, so its largest classes lost their oldest."
        )
    command = "cila", "run", "RECORDING.csv", "--board", port or board, "--model", str(model_file)
    return "\n".join([*lines, f"Next: {shlex.join(command)}"])


def teach_head(device: Board, head: HeadForBoard) -> None:
    """Its lessons and its normal become the board's own, so they outlive this model."""
    if head.image_with_normal:
        device.forget_normal()
        device.try_out(head.image_with_normal)
        device.link.ask(Kind.STORE_NORMAL)
        device.revert()
    device.forget(_HEAD_LESSON)  # So that flashing twice does not teach twice.
    for label, window in head.lessons:
        device.teach(window[None], label, _HEAD_LESSON)
    device.store()


def _normal(report: Report) -> str:
    if report.settling:
        return f"to be learned from the next {report.settling:,} windows"
    if report.normal_room:
        return f"{report.normal_centres} of {report.normal_room} centres"
    return "none, since this model is too old or too large for one"


def _program(firmware: Firmware) -> None:
    """Only the code's own pages are erased, so models and lessons stay."""
    from pyocd.core.exceptions import Error
    from pyocd.core.helpers import ConnectHelper
    from pyocd.core.session import Session
    from pyocd.flash.file_programmer import FileProgrammer

    try:
        probes = ConnectHelper.get_all_connected_probes(blocking=False)
        if not probes:
            raise CilaError(
                "No debug probe was found; plug the board in, install SEGGER's J-SerialLink software, "
                "and check with: pyocd list"
            )
        if len(probes) > 1:
            raise CilaError(f"There are {len(probes)} debug probes; unplug all but the board to flash.")
        with Session(probes[0], target_override=firmware.port.target) as session:
            FileProgrammer(session, lambda _: None, chip_erase="sector").program(str(firmware.elf))
            session.target.reset()
    except Error as error:
        raise CilaError(
            f"pyOCD could not flash the board ({error}); check its power, and run: pyocd list"
        ) from error


def _find_port(chip: Port) -> str:
    """A debugger with two ports has the board's UART on the first."""
    if found := [each for each in comports() if each.vid == chip.usb_vendor]:
        return min(found).device  # pyserial puts ttyACM9 before ttyACM10.
    raise CilaError("The board is flashed, but its serial port was not found; name it with --port.")

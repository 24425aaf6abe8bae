"""`cila flash` for a Pico: the firmware, its settings and any model, in one UF2 file."""

import logging
import struct
from ctypes import sizeof
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cila.errors import CilaError, InputError
from cila.files import write_atomically
from cila.identity import Enrolment
from cila.microcontroller import Seal
from cila.signal import Signal
from cila_device.board.flashing import DEFAULT_SETTINGS, BoardSettings
from cila_device.board.imu import IMU, sensor_for
from cila_device.board.member.settings import pack_settings
from cila_device.board.pico.chips import MIN_RATE_HZ, MODEL_AT, SETTINGS_AT, SLOT_BYTES, Pico, build
from cila_device.board.pico.drive import copy_to, find_drive
from cila_device.board.pico.uf2 import MAGIC, uf2
from cila_device.board.pico.wifi import ask_wifi, read_wifi

log = logging.getLogger(__name__)

POWER_W = 0.2  # A rough figure for either board at work, not a measured one.


class ModelForPico(NamedTuple):
    image: bytes
    signal: Signal


def flash_pico(
    pico: Pico,
    *,
    enrolment: Enrolment | None = None,
    wifi_file: Path | None = None,
    model: ModelForPico | None = None,
    settings: BoardSettings = DEFAULT_SETTINGS,
    drive: Path | None = None,
    out: Path | None = None,
) -> str:
    """Returns a summary. With `out` it only writes that file. With no `enrolment` the board runs alone.

    The board keeps its lessons, its normal, its outbox and, without a `model`, its model.
    """
    if wifi_file and not enrolment:
        raise InputError("A board with no enrolment runs alone; add --enrolment FILE, or leave --wifi out.")
    parts = {MODEL_AT: _flashed_model(pico, model)} if model else {}
    packed_settings = partial(pack_settings, IMU, enrolment, power_w=POWER_W, **asdict(settings))
    packed_settings()  # An unfit enrolment is refused before the user fetches a board or a password.
    target = _replaceable(out) if out else find_drive(pico, drive)
    wifi = read_wifi(wifi_file) if wifi_file else ask_wifi() if enrolment else None
    parts[SETTINGS_AT] = packed_settings(wifi=wifi)
    log.info("Building the firmware for the %s; the first time takes a minute or more...", pico.name)
    parts[0] = code = (build(pico) / "firmware.bin").read_bytes()
    if len(code) > SETTINGS_AT:
        raise CilaError(f"The firmware has {len(code):,} bytes, and must fit in {SETTINGS_AT:,}.")
    if out:
        write_atomically(out, uf2(pico.uf2_family, parts), private=True)
        lines = [f"Wrote {out}. To flash a {pico.name}, copy it to the drive {pico.drive}."]
    else:
        copy_to(target, uf2(pico.uf2_family, parts))
        lines = [f"Copied the firmware to the {pico.name} at {target}, which now restarts."]
    lines.append(f"Firmware: {len(code):,} bytes of flash")
    lines.append(f"Model: {len(model.image):,} bytes" if model else "Model: the board keeps any that it has")
    if enrolment and wifi:
        lines.append(f"It joins the network '{wifi.name}', and its fleet as {enrolment.device}.")
        lines += [f"{out} holds the password and the enrolment; delete it afterwards."] if out else []
    else:
        lines.append("It has no enrolment, so it runs alone.")
    lines.append("Next: watch its serial port, as with: pyserial-miniterm --echo /dev/ttyACM0")
    return "\n".join(lines)


def _flashed_model(pico: Pico, model: ModelForPico) -> bytes:
    """A `flashed_model_t`."""
    sensor, scales = sensor_for(model.signal)
    if not MIN_RATE_HZ <= model.signal.rate_hz <= pico.max_rate_hz:
        raise InputError(
            f"This model needs {model.signal.rate_hz:g} Hz, and a {pico.name} samples at {MIN_RATE_HZ} to "
            f"{pico.max_rate_hz:,} Hz; learn it again with another --rate."
        )
    if len(model.image) > (room := SLOT_BYTES - sizeof(Seal)):
        raise InputError(
            f"This model takes {len(model.image):,} bytes, and a {pico.name} has room for {room:,}; "
            "run it on a Linux board."
        )
    return (
        pack_settings(sensor, model=model.signal, power_w=POWER_W)
        + struct.pack("<2f8x", *scales)
        + model.image
    )


def _replaceable(out: Path) -> Path:
    if out.exists() and not (out.is_file() and MAGIC.startswith(_start_of(out))):
        raise InputError(f"{out} is not a UF2 file; remove it, or choose another name.")
    return out


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(MAGIC))

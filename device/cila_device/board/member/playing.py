"""`cila flash --board qemu-m4 --enrolment FILE`: an emulated member, with a recording for its sensor."""

import logging
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import NoReturn

from cila.identity import Enrolment
from cila.signal import Signal
from cila_device.board.flashing import DEFAULT_SETTINGS, BoardSettings
from cila_device.board.imu import IMU
from cila_device.board.member.emulator import EmulatedMember, build, emulated_settings
from cila_device.sources import open_source
from cila_device.sources.base import POLL_S

log = logging.getLogger(__name__)


def run_member(
    enrolment_file: Path,
    recording: Path | None = None,
    model: tuple[bytes, Signal] | None = None,
    settings: BoardSettings = DEFAULT_SETTINGS,
) -> NoReturn:
    """Runs until it is interrupted. The recording plays in real time, over and over, without its labels.

    `model` is an image and its signal. The board's flash is a file beside the enrolment.
    """
    enrolment, flash = (
        Enrolment.load(enrolment_file),
        enrolment_file.with_name(f"{enrolment_file.name}.flash"),
    )
    image, signal = model or (b"", None)
    with ExitStack() as stack:
        source = (
            stack.enter_context(closing(open_source(recording, speed=1, loop=True))) if recording else None
        )
        while source and not source.signal and source.read():
            pass
        sensor = (source and source.signal) or IMU
        flashed = emulated_settings(sensor, enrolment, signal, **asdict(settings)) + image
        log.info("Building the firmware for qemu-m4...")
        board = stack.enter_context(EmulatedMember(build(), flash, enrolment, flashed))
        log.info("%s is running, with its flash in %s. Ctrl-C cuts the power.", enrolment.device, flash)
        if not source:
            log.info("Its sensor is silent; give it a recording with --play.")
        while True:
            board.check()
            rate_hz = board.wiring.rate_hz
            if source and rate_hz and (block := source.read(replace(sensor, rate_hz=rate_hz))):
                board.feed(block.samples)
            else:
                time.sleep(POLL_S)

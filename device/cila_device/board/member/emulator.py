"""qemu-m4 as a member of a fleet. Its network reaches the enrolment's broker, and nothing else."""

import ctypes
import fcntl
import logging
import mmap
import secrets
import shlex
import sys
import threading
from collections import deque
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Self

import numpy as np

from cila import processes
from cila.errors import CilaError, InputError
from cila.identity import Enrolment
from cila.signal import Floats, Signal
from cila_device.board.cmake import cmake_build
from cila_device.board.member import relay
from cila_device.board.member.layout import EMULATED_SETTINGS_AT, EMULATED_WIRING_AT, QUEUE_VALUES, Wiring
from cila_device.board.member.settings import pack_settings
from cila_device.board.ports import PORT_FILES, tool
from cila_device.board.sdk import pico_sdk

log = logging.getLogger(__name__)

INSTRUCTIONS_PER_US = 125  # By `-icount shift=3`. So the board's clock does not run while the host is busy.
POWER_W = 0.15  # Assumed, for its estimates of energy.
_BROKER = "10.0.2.100"  # On QEMU's own network.
_PSRAM_BYTES = 16 * 2**20


def build() -> Path:
    return cmake_build(PORT_FILES / "qemu_net", {"PICO_SDK_PATH": pico_sdk()}) / "member.elf"


def emulated_settings(
    sensor: Signal,
    enrolment: Enrolment,
    model: Signal | None = None,
    settle_s: float = 0.0,
    sensitivity: float = 1.0,
) -> bytes:
    if enrolment.broker.tls and not enrolment.broker.pinned:
        raise InputError("The emulator cannot check a broker's name; use the gateway's own broker.")
    inside = replace(enrolment, broker=replace(enrolment.broker, hosts=(_BROKER,)))
    return pack_settings(
        sensor, inside, model=model, power_w=POWER_W, settle_s=settle_s, sensitivity=sensitivity
    )


class EmulatedMember:
    """Its `flash` is a private file. `flashed` is its settings, and then any model's image."""

    def __init__(self, elf: Path, flash: Path, enrolment: Enrolment, flashed: bytes) -> None:
        self.lines: deque[str] = deque(maxlen=1000)  # The latest that it printed.
        flash.touch(0o600)
        with flash.open("r+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # It lasts as long as the mapping.
            except BlockingIOError as error:
                raise InputError(f"Another emulator is using {flash}; stop it first.") from error
            file.truncate(EMULATED_SETTINGS_AT)
            file.truncate(_PSRAM_BYTES)
            self.memory = mmap.mmap(file.fileno(), 0)
        self.memory[EMULATED_SETTINGS_AT : EMULATED_SETTINGS_AT + len(flashed)] = flashed
        self.wiring = Wiring.from_buffer(self.memory, EMULATED_WIRING_AT)
        self.wiring.seed[:] = secrets.token_bytes(len(self.wiring.seed))
        broker = enrolment.broker
        command = shlex.join([sys.executable, "-IS", relay.__file__, str(broker.port), *broker.hosts])
        network = f"user,restrict=on,guestfwd=tcp:{_BROKER}:{broker.port}-cmd:{_escaped(command)}"
        backend = f"memory-backend-file,id=flash,share=on,size={_PSRAM_BYTES},mem-path={_escaped(flash)}"
        words = [
            tool("qemu-system-arm", "qemu-system-arm"),
            *("-machine", "mps2-an386,memory-backend=flash", "-object", backend, "-kernel", str(elf)),
            *("-icount", "shift=3,align=off", "-display", "none", "-serial", "stdio", "-nic", network),
        ]
        self._process = processes.start(words, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, errors="replace")
        self._reader = threading.Thread(target=self._read_lines, daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Cuts the power. No unlabelled signal stays in the file."""
        self._process.kill()
        self._process.wait()
        self._reader.join()
        ctypes.memset(self.wiring.queue, 0, ctypes.sizeof(self.wiring.queue))

    def check(self) -> None:
        if self._process.poll() is not None:
            self._reader.join()
            raise CilaError(f"The emulator stopped: {self.lines[-1] if self.lines else 'it gave no reason'}")

    @property
    def waiting_values(self) -> int:
        """In the sensor's queue."""
        self.check()
        return int(self.wiring.queued - self.wiring.taken) % 2**32

    def feed(self, samples: Floats) -> int:
        """Queue samples shaped (time, channels), at `wiring.rate_hz`. Returns how many had room."""
        samples = samples[: (QUEUE_VALUES - self.waiting_values) // samples.shape[1]]
        places = (self.wiring.queued + np.arange(samples.size)) % QUEUE_VALUES
        np.ctypeslib.as_array(self.wiring.queue)[places] = samples.ravel()
        self.wiring.queued += samples.size
        return len(samples)

    def _read_lines(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self.lines.append(line.strip())
                log.info("%s", line.strip())


def _escaped(text: str | Path) -> str:
    return str(text).replace(",", ",,")

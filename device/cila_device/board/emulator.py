"""Firmware running in QEMU, behind a pseudo-terminal that stands in for its serial port."""

import tempfile
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any, Self

import msgspec

from cila import processes
from cila.errors import CilaError
from cila_device.board.link import SerialLink, SerialPort
from cila_device.board.ports import STACK_BYTES, Firmware, tool

_RAM_START = 0x2000_0000
_PSRAM_BYTES = 16 * 2**20


class Emulator:
    """With a `flash` file, what the firmware stores outlasts the emulator."""

    def __init__(self, firmware: Firmware, flash: Path | None = None) -> None:
        words = [
            tool("qemu-system-arm", "qemu-system-arm"),
            *("-machine", firmware.port.machine, "-kernel", str(firmware.elf)),
            *("-icount", "shift=6,align=off", "-display", "none", "-qmp", "stdio"),
            # Without a multiplexer's buffer each byte costs two thread switches. No byte is its escape.
            *("-chardev", "pty,id=uart,mux=on", "-echr", "256", "-serial", "chardev:uart"),
        ]
        if flash:
            path = str(flash).replace(",", ",,")
            backend = f"memory-backend-file,id=flash,share=on,size={_PSRAM_BYTES},mem-path={path}"
            words += "-object", backend, "-machine", "memory-backend=flash"
        self._process = processes.start(words, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        self._ask("qmp_capabilities")
        devices = {device["label"]: device["filename"] for device in self._ask("query-chardev")}
        port = SerialPort(devices["uart-base"].removeprefix("pty:"))
        # This line loses nothing, and on a busy machine repeats would only slow it further.
        self.link = SerialLink(port, "QEMU", resend_s=10, patience_s=60)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.link.transport.close()
        self._stop()

    def reset(self) -> None:
        self._ask("system_reset")

    def stack_used_bytes(self) -> int:
        """The most stack used so far. It grows down towards the start of RAM, which began as zeros."""
        return len(self.read(_RAM_START, STACK_BYTES).lstrip(b"\0"))

    def read(self, address: int, size: int) -> bytes:
        """Memory, or a peripheral's registers."""
        with tempfile.NamedTemporaryFile() as dump:
            self._ask("memsave", val=address, size=size, filename=dump.name)
            return dump.read()

    def _ask(self, command: str, **arguments: object) -> Any:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(msgspec.json.encode({"execute": command, "arguments": arguments}))
            self._process.stdin.flush()
        for line in self._process.stdout:
            if line.startswith((b'{"return"', b'{"error"')):
                return msgspec.json.decode(line)["return"]
        raise CilaError(f"The emulator stopped: {self._stop()}")

    def _stop(self) -> str:
        """Cut the power, and return QEMU's complaints."""
        self._process.kill()
        return str(self._process.communicate()[1], "utf-8").strip()

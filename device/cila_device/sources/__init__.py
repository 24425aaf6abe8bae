"""Where a device's samples come from: a serial port, a file, a folder or standard input."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cila.errors import InputError
from cila.reading.options import Hints, ReadOptions
from cila_device.sources.base import Source
from cila_device.sources.feeds import Pipe, Port
from cila_device.sources.playback import Playback
from cila_device.sources.recorder import record
from cila_device.sources.stream import Stream

__all__ = ["DEFAULT_BAUD", "Source", "open_source", "record"]

DEFAULT_BAUD = 115_200


def open_source(
    name: str | Path,
    *,
    baud: int = DEFAULT_BAUD,
    rate_hz: float | None = None,
    channels: Sequence[str] | None = None,
    options: ReadOptions | None = None,
    speed: float | None = None,
    loop: bool = False,
    absent_ok: bool = False,
) -> Source:
    """Open a serial port, a file, a folder, a named pipe, or "-" for standard input.

    `rate_hz` is the rate of samples that carry no time, and `channels` is short for `options.channels`.
    Files play at `speed` times real time, or as fast as they are read, and can `loop` for ever.
    With `absent_ok`, a port under /dev that is not plugged in yet is waited for.
    """
    name, path, options = str(name), Path(name), options or ReadOptions()
    if channels:
        remembered = tuple(option for option in options.remembered if option != "channels")
        options = replace(options, channels=tuple(map(str.strip, channels)), remembered=remembered)
    hints = Hints(options, None, rate_hz)
    if name == "-":
        return Stream(Pipe("standard input", os.dup(sys.stdin.fileno())), hints)
    if path.is_fifo():
        return Stream(Pipe(name, os.open(path, os.O_RDONLY | os.O_NONBLOCK)), hints)
    if path.is_char_device() or (absent_ok and name.startswith("/dev/") and not path.exists()):
        return Stream(Port(name, baud), hints)
    if not path.exists():
        raise InputError(
            f"There is no port or file {name}; `python -m serial.tools.list_ports` lists the ports."
        )
    return Playback(name, hints, speed=speed, loop=loop)

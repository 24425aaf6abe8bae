"""Where a device's samples come from: a serial port, a file, a folder or standard input."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from cila.errors import InputError
from cila.names import name_key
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
    speed: float | None = None,
    loop: bool = False,
    absent_ok: bool = False,
) -> Source:
    """Open a serial port, a file, a folder, a named pipe, or "-" for standard input.

    `rate_hz` is the rate of samples that carry no time, and `channels` names them in their order.
    Files play at `speed` times real time, or as fast as they are read, and can `loop` for ever.
    With `absent_ok`, a port under /dev that is not plugged in yet is waited for.
    """
    name, path, names = str(name), Path(name), tuple(channel.strip() for channel in channels or ())
    if len({name_key(channel) for channel in names} - {""}) < len(names):
        raise InputError(f"--channels needs a name of its own for each channel, not {','.join(names)}.")
    if name == "-":
        return Stream(Pipe("standard input", os.dup(sys.stdin.fileno())), rate_hz, names)
    if path.is_fifo():
        return Stream(Pipe(name, os.open(path, os.O_RDONLY | os.O_NONBLOCK)), rate_hz, names)
    if path.is_char_device() or (absent_ok and name.startswith("/dev/") and not path.exists()):
        return Stream(Port(name, baud), rate_hz, names)
    if not path.exists():
        raise InputError(
            f"There is no port or file {name}; `python -m serial.tools.list_ports` lists the ports."
        )
    return Playback(name, rate_hz, names, speed=speed, loop=loop)

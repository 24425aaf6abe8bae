"""Lines or sound from a serial port or a pipe, drained by a thread so that a busy reader loses none."""

import codecs
import errno
import io
import logging
import os
import queue
import select
import termios
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import serial

from cila.errors import InputError
from cila.reading.text import MAX_LINE_CHARS
from cila_device.sources import wav
from cila_device.sources.base import POLL_S

log = logging.getLogger(__name__)

_GATHER_S = 0.005  # Between reads of a port, so that a fast sensor does not cost a wake-up for each byte.
_RECONNECT_S = 0.5
_BATCH_LINES = 1000
_WAV_BYTES_A_LINE = 16  # So that a batch of sound is about as much work as one of text.
# pyserial's own errors are OSErrors. It passes on those of termios, and those of an unusable baud rate.
_PORT_ERRORS = OSError, termios.error, ValueError, OverflowError
_WAYS_OUT: dict[int | None, str] = {
    errno.EACCES: "join the group that owns it",
    **dict.fromkeys(
        [errno.EAGAIN, errno.EBUSY], "close any serial monitor or earlier `cila run` that has it"
    ),
}


@dataclass(frozen=True)
class Arrival:
    """Whole lines that came together, or else a piece of a WAV stream."""

    lines: list[str]
    at_s: float
    silence_s: float = 0.0  # The longest that the sender was silent since the arrival before.
    after_loss: bool = False  # Bytes were lost since then, to an unplugging or a full queue.
    wav: bytes = b""


class _Splitter:
    """Bytes to whole lines, whatever their line ends."""

    def __init__(self) -> None:
        self._decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8")("replace"), True)
        self._partial = ""

    def push(self, data: bytes) -> list[str]:
        *lines, partial = (self._partial + self._decoder.decode(data)).split("\n")
        self._partial = partial if len(partial) <= MAX_LINE_CHARS else "\ufffd"
        return [line if len(line) <= MAX_LINE_CHARS else "\ufffd" for line in lines]


class Feed(ABC):
    baud: int | None = None
    connected = True

    def __init__(self, name: str, capacity: int) -> None:
        self.name = name
        self._arrivals: queue.Queue[Arrival] = queue.Queue(capacity)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._drain, name=f"drain {name}", daemon=True)
        self._thread.start()

    @abstractmethod
    def _drain(self) -> None: ...

    def take(self) -> list[Arrival] | None:
        """The lines that arrive within about `POLL_S`, up to `_BATCH_LINES`; None at the end.

        Lines are batched, since parsing several costs about as much as parsing one.
        """
        taken: list[Arrival] = []
        alive, lines, until_s = self._thread.is_alive(), 0, time.monotonic() + POLL_S / 2
        with suppress(queue.Empty):
            while lines < _BATCH_LINES:
                wait_s = max(0, until_s - time.monotonic()) if taken else POLL_S
                taken.append(self._arrivals.get(alive, wait_s))
                lines += len(taken[-1].lines) + len(taken[-1].wav) // _WAV_BYTES_A_LINE
        return taken if taken or alive else None

    def close(self) -> None:
        self._closing.set()
        self._thread.join()


class Pipe(Feed):
    """A pipe loses nothing, since its writer waits for the reader. This closes `descriptor`."""

    def __init__(self, name: str, descriptor: int) -> None:
        self._descriptor = descriptor
        super().__init__(name, capacity=16)

    def _drain(self) -> None:
        try:
            start = b""
            while wav.MAGIC.startswith(start) and start != wav.MAGIC and (data := self._read(1)):
                start += data
            splitter, data = _Splitter(), start
            while data:
                if start == wav.MAGIC:
                    self._put(Arrival([], time.monotonic(), wav=data))
                elif lines := splitter.push(data):
                    self._put(Arrival(lines, time.monotonic()))
                data = self._read(_BATCH_LINES * _WAV_BYTES_A_LINE if start == wav.MAGIC else 65_536)
            if start != wav.MAGIC:
                self._put(Arrival(splitter.push(b"\n"), time.monotonic()))
        finally:
            os.close(self._descriptor)

    def _read(self, size: int) -> bytes:
        """Empty at the end."""
        while not self._closing.is_set():
            if select.select([self._descriptor], [], [], POLL_S)[0]:
                return os.read(self._descriptor, size)
        return b""

    def _put(self, arrival: Arrival) -> None:
        while not self._closing.is_set():
            with suppress(queue.Full):
                self._arrivals.put(arrival, timeout=POLL_S)
                return


class Port(Feed):
    """A serial port that reconnects when plugged back in, and buffers at least 40 seconds of lines."""

    def __init__(self, name: str, baud: int) -> None:
        self.baud = baud
        try:
            self._port = serial.Serial(None, baud, timeout=POLL_S, exclusive=True)
            self._port.port = name
            if Path(name).exists():
                self._port.open()
        except _PORT_ERRORS as error:
            way_out = _WAYS_OUT.get(getattr(error, "errno", None), "check --baud")
            raise InputError(f"{name} cannot be opened as a serial port ({error}); {way_out}.") from error
        self.connected = self._port.is_open
        super().__init__(name, capacity=8192)

    def _drain(self) -> None:
        lost, said = False, ""
        while not self._closing.is_set():
            try:
                if not self._port.is_open:
                    self._port.open()
                    self.connected, said = True, ""
                    log.info("%s is plugged in.", self.name)
                self._read_until_closed(lost)
            except _PORT_ERRORS as error:
                # A second reader of the port looks like an unplugging, since pyserial's lock is advisory.
                trouble = f"cannot be read ({error})" if Path(self.name).exists() else "is not there"
                if trouble != said:
                    log.warning("%s %s; waiting for it.", self.name, said := trouble)
                self.connected, lost = False, True
                self._port.close()
                self._closing.wait(_RECONNECT_S)
        self._port.close()

    def _read_until_closed(self, lost: bool) -> None:
        splitter, received_s, silence_s = _Splitter(), time.monotonic(), 0.0
        whole = None  # Whether the current line was received from its start.
        while not self._closing.is_set():
            data = self._port.read(1)
            now_s = time.monotonic()
            if not data:
                whole = True if whole is None else whole
                silence_s = max(silence_s, now_s - received_s)
                continue
            lines, received_s = splitter.push(data + self._port.read(self._port.in_waiting)), now_s
            if lines and not whole and not lines[0][:1].isalpha():
                del lines[0]  # The tail of 12.5 reads as 2.5. A header or a pair that is cut shows it.
                whole = True
            whole = bool(whole or lines)
            if lines:
                try:
                    self._arrivals.put_nowait(Arrival(lines, now_s, silence_s, lost))
                    silence_s, lost = 0.0, False
                except queue.Full:
                    lost = True
            self._closing.wait(_GATHER_S)

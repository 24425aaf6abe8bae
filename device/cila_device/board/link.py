"""The host's end of the serial link: one request at a time, repeated until its reply comes."""

import secrets
import termios
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import sizeof
from typing import NamedTuple, Protocol

import serial

from cila.errors import InputError, StateError
from cila.microcontroller import BAUD, EventRecord, Kind, Status
from cila_device.board.frames import Frame, Receiver

# A refusal that is worth a retry is an OSError. A board that was just reset gives the first three.
_REFUSALS: dict[int, tuple[type[Exception], str]] = {
    Status.OUT_OF_ORDER: (ConnectionResetError, "was reset in the middle of a transfer; try again"),
    Status.NO_WINDOW: (ConnectionResetError, "was reset in the middle of a window; try again"),
    Status.NO_MODEL: (ConnectionResetError, "has no model; give it one with `cila flash --model`"),
    Status.NO_FLASH: (StateError, "has no flash for models or lessons; give its firmware a cila_flash_t"),
    Status.NO_MEMORY: (
        StateError,
        "has too little RAM for this model; use fewer channels or a shorter window",
    ),
    Status.NOT_FINITE: (InputError, "got values that are not finite, or far too large; check the sensor"),
    Status.TOO_MANY_CLASSES: (InputError, "has no room for so many taught classes; teach them to the fleet"),
    Status.BAD_LABEL: (InputError, "cannot use that label; choose another"),
    Status.BAD_IMAGE: (StateError, "found the model image damaged; make it again from its snapshot"),
    Status.OTHER_FORMAT: (StateError, "runs another version of Cila than made this image; upgrade both"),
    Status.WRONG_RESULT: (StateError, "gets the known window wrong; update its firmware with `cila flash`"),
    Status.FLASH_FAILED: (StateError, "could not write its flash, which may be worn out"),
    Status.TOO_LARGE: (StateError, "has too little flash for this model; use fewer classes or channels"),
    Status.MODEL_TOO_OLD: (
        StateError,
        "has a model that is too old to learn a normal; run `cila learn` and export it again",
    ),
    Status.NO_ROOM_FOR_NORMAL: (
        StateError,
        "has no room for a normal beside this model; use fewer classes or channels, or do without a normal",
    ),
}
_OTHER_REFUSAL = StateError, "did not understand a request; update its firmware with `cila flash`"
_SLOW = {Kind.TRY, Kind.REVERT, Kind.FORGET, Kind.RELABEL}  # These teach every stored lesson again.
_USB_PACKET_BYTES = 64  # The debugger on Nordic's older kits garbles larger ones. Linux sends one per write.


class BoardEvent(NamedTuple):
    """A gesture, a word or a state that has ended. Times count back from the end of the latest window."""

    start_ago_s: float
    end_ago_s: float
    label: str
    confidence: float


def _event(body: bytes) -> BoardEvent:
    record, label = EventRecord.from_buffer_copy(body), body[sizeof(EventRecord) :].decode(errors="replace")
    return BoardEvent(record.start_ago_s, record.end_ago_s, label, record.confidence)


class Transport(Protocol):
    def read(self) -> bytes:
        """Whatever has come, after a short wait."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class SerialPort:
    """Opens when first used, and again after it has failed, so a board may be unplugged."""

    def __init__(self, name: str) -> None:
        self._port = serial.Serial(baudrate=BAUD, timeout=0.1, write_timeout=30, exclusive=True)
        self._port.port = name

    def read(self) -> bytes:
        with self._opened() as port:
            return port.read(port.in_waiting or 1)

    def write(self, data: bytes) -> None:
        with self._opened() as port:
            for start in range(0, len(data), _USB_PACKET_BYTES):
                port.write(data[start : start + _USB_PACKET_BYTES])

    def close(self) -> None:
        self._port.close()

    @contextmanager
    def _opened(self) -> Iterator[serial.Serial]:
        try:
            if not self._port.is_open:
                self._port.open()
            yield self._port
        except (OSError, termios.error) as error:  # pyserial passes the latter on from `open`.
            self.close()
            raise ConnectionError(
                f"The board on {self._port.port} is out of reach ({error.args[-1]}); "
                "check its cable, that nothing else holds the port, and that you may use it."
            ) from error


class SerialLink:
    """After LISTEN, `samples` and `events` collect what a board sends unasked."""

    def __init__(
        self, transport: Transport, name: str, *, resend_s: float = 0.5, patience_s: float = 10
    ) -> None:
        self.transport, self.name = transport, name
        self.samples: deque[Frame] = deque(maxlen=65_536)
        self.events: deque[BoardEvent] = deque(maxlen=1024)
        self._resend_s, self._patience_s = resend_s, patience_s
        self._receiver = Receiver()
        self._sequence = secrets.randbits(16)  # So that no reply to an earlier host passes for ours.

    def tell(self, kind: int, body: bytes = b"") -> bytes:
        """Send a request once, without waiting, and return its bytes."""
        self._sequence = (self._sequence + 1) % 2**16
        request = Frame(kind, self._sequence, body).encode()
        self.transport.write(request)
        return request

    def ask(self, kind: int, body: bytes = b"") -> bytes:
        """The body of the board's reply. It carries out a request once, however often it hears it."""
        request = self.tell(kind, body)
        started = sent = time.monotonic()
        patience_s = self._patience_s * (10 if kind in _SLOW else 1)
        while (now := time.monotonic()) < started + patience_s:
            if now >= sent + self._resend_s:
                self.transport.write(request)
                sent = now
            for reply in self.poll():
                if reply.sequence != self._sequence:
                    continue
                if reply.status != Status.OK:
                    error, reason = _REFUSALS.get(reply.status, _OTHER_REFUSAL)
                    raise error(f"The board on {self.name} {reason}.")
                return reply.body
        raise TimeoutError(f"No board answers on {self.name}; check the port, or run `cila flash`.")

    def poll(self) -> list[Frame]:
        """Take in what has arrived, and return the replies among it."""
        frames = self._receiver.push(self.transport.read())
        self.samples.extend(frame for frame in frames if frame.kind == Kind.SAMPLE)
        self.events.extend(_event(frame.body) for frame in frames if frame.kind == Kind.EVENT)
        return [frame for frame in frames if frame.kind == Kind.REPLY]

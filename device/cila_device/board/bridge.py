"""A board as the engine of `cila run`: it infers, learns and keeps the lessons, and the host relays."""

import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from ctypes import sizeof
from pathlib import Path

import numpy as np

from cila.energy import NRF52840, Cost
from cila.errors import InputError, StateError
from cila.head import LESSONS_KEPT, Prediction
from cila.labels import UNKNOWN, spelled
from cila.microcontroller import (
    CHUNK_BYTES,
    FORMAT,
    Classification,
    Image,
    Kind,
    LessonRecord,
    Report,
    class_key,
)
from cila.signal import Floats
from cila.snapshot import Outputs, Snapshot
from cila_device.board.emulator import Emulator
from cila_device.board.link import SerialLink, SerialPort
from cila_device.board.ports import PORTS, build
from cila_device.board.sensor import BoardSensor

_NO_LESSON = 2**64 - 1


class Board:
    """An `Engine`. `cycles` is what the last `classify` or `teach` took; an emulator counts instructions."""

    needs_image = True

    def __init__(
        self, link: SerialLink, fallback_image: bytes | None = None, *, emulated: bool = False
    ) -> None:
        self.link, self._fallback_image, self._emulated = link, fallback_image, emulated
        self.cycles, self.damage = 0, ""
        self._image: bytes | None = None
        self._dimensions = 0

    def report(self) -> Report:
        reply = self.link.ask(Kind.REPORT)
        if int.from_bytes(reply[:4], "little") != FORMAT:
            raise StateError(f"The board on {self.link.name} runs another version of Cila; run `cila flash`.")
        return Report.from_buffer_copy(reply.ljust(sizeof(Report), b"\0"))

    @property
    def idempotency_key(self) -> str:
        report = self._checked_report()
        return "" if report.remaining else str(report.idempotency_key.decode())

    def install(self, snapshot: Snapshot, image: bytes | None) -> None:
        image = image or self._fallback_image
        if not image or Image.from_buffer_copy(image).snapshot != zlib.crc32(snapshot.data):
            raise StateError("A board needs the image of this snapshot; make it with `build_image`.")
        self.keep(image)

    def keep(self, image: bytes) -> Report:
        """Have the board run `image` from now on. This writes nothing if it already does."""
        header, report = Image.from_buffer_copy(image), self.report()
        if report.image != header.checksum or report.on_trial:
            self.try_out(image)
            self.link.ask(Kind.CONFIRM)
            report = self.report()
        self._image, self._dimensions, self.damage = image, header.dimensions, ""
        if report.damaged_lessons:
            self.damage = (
                f"The board's flash has damaged lessons ({report.damaged_lessons}), which are not in use;"
                " wear or a power cut can cause that."
            )
        return report

    def try_out(self, image: bytes) -> None:
        """Run `image` until `revert` or a reset. The board first checks it on a known window."""
        header, report = Image.from_buffer_copy(image), self.report()
        # The board knows the exact RAM, but would say so only after seconds of sending.
        window_bytes = header.window * (4 * header.channels + header.rows)  # As floats, and as int8 input.
        for memory, needed, room, way_out in (
            ("flash", len(image), report.slot_bytes, "fewer classes or channels"),
            ("RAM", window_bytes, report.memory_bytes, "fewer channels or a shorter window"),
        ):
            if needed > room > 0:
                raise StateError(
                    f"The model needs at least {needed:,} bytes of {memory} and the board on "
                    f"{self.link.name} has {room:,}; use {way_out}."
                )
        for offset in range(0, len(image), CHUNK_BYTES):
            self.link.ask(Kind.WRITE, offset.to_bytes(4, "little") + image[offset : offset + CHUNK_BYTES])
        self.link.ask(Kind.TRY)

    def revert(self) -> None:
        self.link.ask(Kind.REVERT)

    def classify(self, windows: Floats) -> tuple[list[Prediction], Outputs]:
        self._checked_report()
        self.cycles = 0
        predictions, embeddings = [], np.empty((len(windows), self._dimensions), np.float32)
        for window, embedding in zip(windows, embeddings, strict=True):
            self._send(window)
            reply = self.link.ask(Kind.CLASSIFY)
            result = Classification.from_buffer_copy(reply)
            embedding[:] = np.frombuffer(reply, "<f4", self._dimensions, sizeof(result))
            nearest = reply[sizeof(result) + embedding.nbytes :].decode(errors="replace")
            anomaly = result.distance / Image.from_buffer_copy(self._image or b"").unknown_threshold
            label = nearest if result.known else UNKNOWN
            predictions.append(Prediction(label, nearest, result.confidence, result.distance, anomaly))
            self.cycles += result.cycles
        anomalies = np.array([each.anomaly for each in predictions], np.float32)
        return predictions, Outputs(embeddings, embeddings[:, :0], anomalies)

    def teach(self, windows: Floats, label: str, lesson: int = 0, idempotency_key: str = "") -> None:
        """If an earlier call with this key was cut short, this one goes on where that one stopped."""
        label, windows = spelled(label), windows[-LESSONS_KEPT:]
        if not np.isfinite(windows).all():
            raise InputError(f"A window of '{label}' holds values that are not finite.")
        report = self._checked_report()
        left = (
            report.remaining
            if idempotency_key and idempotency_key.encode() == report.idempotency_key
            else len(windows)
        )
        record = LessonRecord(
            key=class_key(label),
            number=_words(lesson),
            idempotency_key=idempotency_key.encode(),
            label=label.encode(),
        )
        self.cycles = 0
        for remaining in reversed(range(left)):
            self._send(windows[-1 - remaining])
            record.remaining = remaining
            self.cycles += int.from_bytes(self.link.ask(Kind.TEACH, bytes(record)), "little")

    def store(self) -> None:
        """Each window is in flash already. Any FORGET also makes the board drop superseded ones from use."""
        self.forget(_NO_LESSON)

    def forget(self, lesson: int) -> None:
        self._checked_report()
        self.link.ask(Kind.FORGET, lesson.to_bytes(8, "little"))

    def own_cost(self, operation: str, size: int) -> Cost | None:
        """Estimated as for an nRF52840, if the firmware counts its cycles."""
        instructions = self.cycles if self._emulated else round(self.cycles / NRF52840.cycles_per_instruction)
        return NRF52840.cost(operation, instructions, size) if instructions else None

    def sensor(self) -> BoardSensor:
        return BoardSensor(self.link)

    def _checked_report(self) -> Report:
        """The board may have been swapped or wiped, so this sends it our model again if it needs to."""
        return self.keep(self._image) if self._image else self.report()

    def _send(self, window: Floats) -> None:
        samples = window.T.astype("<f4")
        step = CHUNK_BYTES // samples[0].nbytes
        for first in range(0, len(samples), step):
            self.link.ask(Kind.WINDOW, first.to_bytes(4, "little") + samples[first : first + step].tobytes())


def _words(number: int) -> tuple[int, int]:
    return number % 2**32, number >> 32


@contextmanager
def open_board(port: str, folder: Path | None = None, *, image: bytes | None = None) -> Iterator[Board]:
    """The board on a serial port. "qemu-m4" starts an emulated one, whose flash is a file in `folder`.

    `image` is for `Board.install` to use when it gets a snapshot without one.
    """
    if port not in PORTS:
        with closing(SerialPort(port)) as transport:
            yield Board(SerialLink(transport, port), image)
        return
    if not PORTS[port].machine:
        raise InputError(f"Name the {port}'s serial port, such as /dev/ttyACM0.")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := folder or Path(scratch)).mkdir(parents=True, exist_ok=True)
        with Emulator(build(PORTS[port], Path(scratch) / "cila.elf"), folder / f"{port}.flash") as emulator:
            yield Board(emulator.link, image, emulated=True)

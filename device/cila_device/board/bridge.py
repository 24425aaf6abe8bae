"""A board as the engine of `cila run`: it infers, learns and keeps the lessons, and the host relays."""

import io
import logging
import struct
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from ctypes import sizeof
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cila.centres import MAX_ANOMALY
from cila.energy import NRF52840, Cost
from cila.errors import InputError, StateError
from cila.head import LESSONS_KEPT, Prediction
from cila.labels import UNKNOWN, spelled
from cila.microcontroller import (
    CHUNK_BYTES,
    EVENT_REVISION,
    EXTENDED_FORMAT,
    FORMAT,
    Classification,
    FrontEnd,
    Image,
    Kind,
    LessonCycles,
    LessonRecord,
    Report,
    class_key,
    class_named,
    extension_of,
)
from cila.signal import Floats
from cila.snapshot import Outputs, Snapshot
from cila_device.board.emulator import Emulator
from cila_device.board.link import SerialLink, SerialPort
from cila_device.board.ports import PORTS, build
from cila_device.board.sensor import BoardSensor
from cila_device.board.windows import WindowSender

log = logging.getLogger(__name__)

_FLOAT = struct.Struct("<f")
_NO_LESSON = 2**64 - 1


class Board:
    """An `Engine`. `cycles` is what the last call with windows took; an emulator counts instructions."""

    needs_image = True

    def __init__(
        self, link: SerialLink, fallback_image: bytes | None = None, *, emulated: bool = False
    ) -> None:
        self.link, self._fallback_image, self._emulated = link, fallback_image, emulated
        self.cycles, self.damage, self.sensitivity = 0, "", 1.0
        self.lesson_cycles = LessonCycles()  # Of the last `teach`, part by part.
        self.parts: list[Cost] = []  # What those cost.
        self._windows = WindowSender(link)
        self._image: bytes | None = None
        self._snapshot: Snapshot | None = None
        self._report = Report()  # The latest.
        self._classify_cycles = 0  # Of the latest window.
        self._normal_is_unsaved = False

    def report(self) -> Report:
        reply = self.link.ask(Kind.REPORT)
        if int.from_bytes(reply[:4], "little") != FORMAT:
            raise StateError(f"The board on {self.link.name} runs another version of Cila; run `cila flash`.")
        self._report = Report.from_buffer_copy(reply.ljust(sizeof(Report), b"\0"))
        return self._report

    @property
    def has_normal(self) -> bool:
        """Whether `anomaly` is measured against the board's own normal, as of its latest report."""
        return bool(self._report.normal_centres and not self._report.settling)

    @property
    def idempotency_key(self) -> str:
        report = self._checked_report()
        return "" if report.remaining else str(report.idempotency_key.decode())

    def install(self, snapshot: Snapshot, image: bytes | None) -> None:
        image = image or self._fallback_image
        if not image or Image.from_buffer_copy(image).snapshot != zlib.crc32(snapshot.data):
            raise StateError("A board needs the image of this snapshot; make it with `build_image`.")
        if not self.keep(image).revision and snapshot.metadata.device_threshold:
            log.warning(
                "The board on %s has firmware that learns no normal and misses many anomalies; "
                "update it with `cila flash`.",
                self.link.name,
            )
        self._snapshot = snapshot

    def keep(self, image: bytes) -> Report:
        """Have the board run `image` from now on. This writes nothing if it already does."""
        header, report = Image.from_buffer_copy(image), self.report()
        if report.image != header.checksum or report.on_trial:
            self.try_out(image)
            self.link.ask(Kind.CONFIRM)
            report = self.report()
        self._image, self.damage = image, _damage(report)
        self._windows.hop = (extension := extension_of(image)).hop * extension.step
        return report

    def try_out(self, image: bytes) -> None:
        """Run `image` until `revert` or a reset. The board first checks it on a known window."""
        header, report = Image.from_buffer_copy(image), self.report()
        if header.format == EXTENDED_FORMAT:
            self._needs_recent_firmware(report, "run this model")
        # The board knows the exact RAM, but would say so only after seconds of sending.
        window_bytes = _stored_window_bytes(image)
        or_forget = ", or forget its normal" if report.normal_centres else ""
        for memory, needed, room, way_out in (
            ("flash", len(image), report.slot_bytes, f"fewer classes or channels{or_forget}"),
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
        """The outputs are the snapshot's on this host, which spares the line the statistics."""
        if not self._snapshot:
            raise StateError("A board classifies for a host only after `install`.")
        return self.predict(windows)[0], self._snapshot.run(windows)

    def predict(self, windows: Floats) -> tuple[list[Prediction], Floats]:
        """The board's prediction and embedding for each window."""
        if not self._image:
            raise StateError("A board predicts for a host only after `keep`.")
        report, header = self._checked_report(), Image.from_buffer_copy(self._image)
        self.cycles = 0
        predictions, embeddings = [], np.empty((len(windows), header.dimensions), np.float32)
        for window, embedding in zip(windows, embeddings, strict=True):
            body = _FLOAT.pack(self.sensitivity)
            reply = io.BytesIO(self._windows.ask(window, Kind.CLASSIFY, body))
            reply.readinto(result := Classification())
            if report.revision:
                is_known, [anomaly] = result.known, _FLOAT.unpack(reply.read(_FLOAT.size))
            else:  # Older firmware measures only the distance to the prototypes.
                anomaly = min(MAX_ANOMALY, self.sensitivity * result.distance / header.unknown_threshold)
                is_known = anomaly < 1
            embedding[:] = np.frombuffer(reply.read(embedding.nbytes), "<f4")
            nearest = reply.read().decode(errors="replace")
            label = nearest if is_known else UNKNOWN
            predictions.append(Prediction(label, nearest, result.confidence, result.distance, anomaly))
            self.cycles += result.cycles
            self._classify_cycles = result.cycles
        if report.settling:
            self.report()
        return predictions, embeddings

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
        cycles = np.zeros(3, np.int64)
        for remaining in reversed(range(left)):
            record.remaining = remaining
            head_step = self._windows.ask(windows[-1 - remaining], Kind.TEACH, bytes(record))
            if report.revision >= EVENT_REVISION:
                cycles += np.frombuffer(self.link.ask(Kind.LESSON_CYCLES), "<u4")
            else:  # Older firmware times only the step. Embedding costs nearly as much as classifying.
                cycles[:2] += self._classify_cycles, int.from_bytes(head_step, "little")
        self._count_lesson(LessonCycles(*cycles), left)

    def relabel(self, old: str, new: str | None) -> None:
        """Rename, merge or remove a class among the lessons. If it is cut short, it can be repeated."""
        self._needs_recent_firmware(report := self._checked_report(), "rename or remove a class")
        if not report.image:  # It has never had a model, and so has no lessons.
            return
        renamed = b"" if new is None else bytes(class_named(spelled(new)))
        self.link.ask(Kind.RELABEL, class_key(old).to_bytes(4, "little") + renamed)

    def learn_normal(self, windows: Floats, *, continues: bool = False) -> None:
        """Add back-to-back `windows` to the normal. This ends any settling period of the board's own."""
        self._checked_report()
        self.cycles = 0
        for index, window in enumerate(windows):
            reply = self._windows.ask(
                window, Kind.LEARN_NORMAL, (continues or index > 0).to_bytes(4, "little")
            )
            self.cycles += int.from_bytes(reply, "little")
            self._normal_is_unsaved = True
        self.report()

    def forget_normal(self) -> None:
        if self._checked_report().revision:
            self.link.ask(Kind.FORGET_NORMAL)
            self._checked_report()

    def store(self) -> None:
        """Each lesson is in flash already. Any FORGET also makes the board drop superseded ones from use."""
        self.forget(_NO_LESSON)
        if self._normal_is_unsaved:
            self.link.ask(Kind.STORE_NORMAL)
            self._normal_is_unsaved = False

    def forget(self, lesson: int) -> None:
        self._checked_report()
        self.link.ask(Kind.FORGET, lesson.to_bytes(8, "little"))

    def own_cost(self, operation: str, size: int) -> Cost | None:
        """Estimated as for an nRF52840, if the firmware counts its cycles."""
        if not self.cycles:
            return None
        if operation == "lesson":
            return replace(Cost.total(operation, self.parts), bytes=size)
        return self._cost(operation, self.cycles, size)

    def sensor(self) -> BoardSensor:
        return BoardSensor(self.link)

    def _checked_report(self) -> Report:
        """The board may have been swapped or wiped, so this sends it our model again if it needs to."""
        return self.keep(self._image) if self._image else self.report()

    def _needs_recent_firmware(self, report: Report, purpose: str) -> None:
        if report.revision < EVENT_REVISION:
            raise StateError(
                f"The firmware of the board on {self.link.name} is too old to {purpose}; "
                "flash it again with `cila flash`, which keeps its lessons."
            )

    def _count_lesson(self, cycles: LessonCycles, windows: int) -> None:
        """Writing flash is estimated on an emulator, where it takes no time, and for older firmware."""
        self.lesson_cycles, self.cycles = cycles, cycles.embedding + cycles.head_step + cycles.storing
        storing = [self._cost("storing", cycles.storing)]
        if self._image and (self._emulated or not cycles.storing):
            size = sizeof(LessonRecord) + _stored_window_bytes(self._image)
            storing += windows * [NRF52840.flash_cost("storing", size)]
        parts = [self._cost("embedding", cycles.embedding), self._cost("head step", cycles.head_step)]
        self.parts = [
            part for part in (*parts, Cost.total("storing", storing)) if self.cycles and part.seconds
        ]

    def _cost(self, operation: str, cycles: int, size: int = 0) -> Cost:
        instructions = cycles if self._emulated else round(cycles / NRF52840.cycles_per_instruction)
        return NRF52840.cost(operation, instructions, size)


def _stored_window_bytes(image: bytes) -> int:
    """A board keeps a window as frames of floats."""
    header, extension = Image.from_buffer_copy(image), extension_of(image)
    frames = header.window // extension.step
    return int(
        4
        * ((frames - 1) * header.rows if extension.front_end == FrontEnd.SOUND else frames * header.channels)
    )


def _damage(report: Report) -> str:
    parts = [f"damaged lessons ({report.damaged_lessons})"] if report.damaged_lessons else []
    parts += ["a damaged normal"] if report.damaged_normal else []
    if not parts:
        return ""
    return (
        f"The board's flash has {' and '.join(parts)}, which it does not use; "
        "wear or a power cut can cause that."
    )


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

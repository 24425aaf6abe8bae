"""The firmware's core built for this machine, behind the same link as a real board."""

import ctypes
import subprocess
import zlib
from pathlib import Path

import numpy as np

from cila.head import NORMAL_CENTRES
from cila.microcontroller import Image
from cila_device.board import Board
from cila_device.board.link import SerialLink
from cila_device.board.ports import CORE

FILES = Path(__file__).parent / "board"
_STORE_PAGES = 80


def compile_core(output, main, *flags, compiler="gcc"):
    words = [
        compiler,
        "-std=c11",
        "-O2",
        "-g",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        f"-I{CORE}",
        *flags,
    ]
    subprocess.run([*words, FILES / main, *CORE.glob("*.c"), "-lm", "-o", output], check=True)
    return output


class CEvent(ctypes.Structure):
    _fields_ = (
        ("label", ctypes.c_char_p),
        *((name, ctypes.c_float) for name in ("start_ago_s", "end_ago_s", "confidence")),
    )


class CPrediction(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_char_p) for name in ("label", "nearest")),
        ("known", ctypes.c_bool),
        *((name, ctypes.c_float) for name in ("confidence", "distance", "anomaly", "smoothed_anomaly")),
        *((name, ctypes.c_bool) for name in ("is_alerting", "alert_changed", "state_changed")),
        ("state", ctypes.c_char_p),
        ("event", CEvent),
    )


class Host:
    """A transport to tests/support/board/host.c. The attributes that it names are that file's globals."""

    _NUMBERS = (
        "operations",
        "cut_at",
        "survives",
        "misuses",
        "worn",
        "stuck",
        "predictions",
        "sent_bytes",
        "store_bytes",
    )

    def __init__(self, library):
        self.library = library
        for name in self._NUMBERS:
            setattr(self, name, ctypes.c_uint32.in_dll(library, name))
        self.store = np.ctypeslib.as_array((ctypes.c_uint8 * self.store_bytes.value).in_dll(library, "store"))
        self._sent = (ctypes.c_uint8 * 2**16).in_dll(library, "sent")
        self.store[:] = self.misuses.value = self.worn.value = self.stuck.value = self.survives.value = 0
        self.written = []
        self.last_prediction = CPrediction.in_dll(library, "last_prediction")

    def boot(
        self,
        memory_bytes=65536,
        lesson_pages=48,
        hop=0,
        centres=NORMAL_CENTRES,
        settle_s=0,
        sensitivity=0,
        slot_pages=16,
    ):
        self.library.configure(centres, ctypes.c_float(settle_s), ctypes.c_float(sensitivity))
        self.library.boot(memory_bytes, slot_pages, min(lesson_pages, _STORE_PAGES - 2 * slot_pages), hop)
        return Board(SerialLink(self, "the host", resend_s=60))

    def read(self):
        if not self.sent_bytes.value and self.operations.value == self.cut_at.value > 0:
            raise OSError("the power is off")
        data, self.sent_bytes.value = ctypes.string_at(self._sent, self.sent_bytes.value), 0
        return data

    def write(self, data):
        self.written.append(data)
        self.library.receive(data, len(data))

    def feed(self, samples):
        for sample in np.asarray(samples, np.float32):
            self.library.feed(sample.tobytes())

    def spot(self, samples, block=50):
        """Feed a stream in blocks. Gives each event's label, with the sample at which its block ended."""
        events = []
        for start in range(0, len(samples), block):
            part, before = np.asarray(samples[start : start + block], np.float32), self.predictions.value
            self.library.feed_block(part.tobytes(), len(part))
            assert self.predictions.value - before <= 1
            if self.predictions.value > before and (label := self.last_prediction.event.label):
                events.append((start + len(part), label.decode()))
        return events

    @property
    def last_label(self):
        return (ctypes.c_char * 64).in_dll(self.library, "last_label").value.decode()


def edited(image, **fields):
    """An image with other values in its header, and the right checksum."""
    header = Image.from_buffer(copy := bytearray(image))
    for name, value in fields.items():
        setattr(header, name, value)
    header.checksum = zlib.crc32(copy[4:])
    return bytes(copy)


def assert_agrees(board, head, windows):
    """The board and the Python head see the same in `windows`."""
    predictions, embeddings = board.predict(windows)
    expected = head.classify(windows)
    assert [each[:2] for each in predictions] == [each[:2] for each in expected]
    np.testing.assert_allclose(embeddings, head.snapshot.embed(windows), rtol=0.01, atol=0.1)
    np.testing.assert_allclose(
        [each[2:4] for each in predictions], [each[2:4] for each in expected], 0.02, 0.05
    )
    np.testing.assert_allclose(
        [each.anomaly for each in predictions], [each.anomaly for each in expected], 0.02, 0.01
    )

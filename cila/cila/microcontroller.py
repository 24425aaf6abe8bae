"""The numbers and byte layouts that Python and the firmware share. docs/formats/board.md explains them.

This is their only source: `python -m cila_device.board.header` turns it into `cila_format.h`.
"""

import zlib
from ctypes import (
    LittleEndianStructure,
    c_char,
    c_float,
    c_int8,
    c_int32,
    c_uint8,
    c_uint16,
    c_uint32,
    sizeof,
)
from enum import IntEnum

from cila.labels import MAX_LABEL_BYTES, label_key

FORMAT = 1  # Of the image, the link and what is stored in flash.
REVISION = 3  # Of what was added to that format. Older firmware and older hosts pass over it.
ANOMALY_REVISION = 2  # It added `Novelty` and `NormalRecord`, which have not changed since.
EVENT_REVISION = 3  # It added `Extension`, and the kinds of frame from `RELABEL` on.
EXTENDED_FORMAT = 2  # Of an image with an `Extension`, which older firmware must refuse.
BAUD = 115_200
FLASH_UNIT = 16  # Bytes. Some chips program no less at a time.
CHUNK_BYTES = 256
MAX_BODY_BYTES = 4 + CHUNK_BYTES
LABEL_BYTES = MAX_LABEL_BYTES + 1
IDEMPOTENCY_KEY_BYTES = 36
TILE = 4  # Outputs that a convolution computes together.
TAP_UNIT = 8  # Inputs that it takes in one turn of its loop.
KNOWN_MODULUS = 101  # Value i of the made-up window that checks an image is (i * i % this) / this.

MAX_CHANNELS = CHUNK_BYTES // 4  # A sample fits in a frame.
MAX_FRAMES = 4096  # In a window. Most signals have a frame for each sample.
MAX_CLASSES = 256
MAX_WIDTH = 512  # Of a layer, and of the embedding.
MAX_TAPS = 4096
MAX_LAYERS = 8
MAX_LESSONS = 256
MAX_RIVALS = 6  # Labels that may be challenging the steady state at one time.


class Slip(IntEnum):
    """The special bytes of a frame."""

    END = 0xC0
    ESCAPE = 0xDB
    ESCAPED_END = 0xDC
    ESCAPED_ESCAPE = 0xDD


class Kind(IntEnum):
    """What a frame is."""

    REPLY = 0
    SAMPLE = 1
    REPORT = 2
    LISTEN = 3
    WINDOW = 4
    CLASSIFY = 5
    TEACH = 6
    FORGET = 7
    WRITE = 8
    TRY = 9
    CONFIRM = 10
    REVERT = 11
    LEARN_NORMAL = 12
    STORE_NORMAL = 13
    FORGET_NORMAL = 14
    RELABEL = 15
    LESSON_CYCLES = 16
    EVENT = 17


class FrontEnd(IntEnum):
    """What a frame of a window is: the mean of `step` samples, or the mel powers of twice as many."""

    MOTION = 0
    SOUND = 1


class Status(IntEnum):
    """How a request or a call went."""

    OK = 0
    BAD_REQUEST = 1
    OUT_OF_ORDER = 2
    NO_MODEL = 3
    NO_WINDOW = 4
    NO_FLASH = 5
    NO_MEMORY = 6
    NOT_FINITE = 7
    BAD_LABEL = 8
    TOO_MANY_CLASSES = 9
    TOO_LARGE = 10
    BAD_IMAGE = 11
    OTHER_FORMAT = 12
    WRONG_RESULT = 13
    FLASH_FAILED = 14
    MODEL_TOO_OLD = 15
    NO_ROOM_FOR_NORMAL = 16


class Header(LittleEndianStructure):
    """The header of a frame. A reply has its request's sequence number."""

    _fields_ = (("kind", c_uint8), ("status", c_uint8), ("sequence", c_uint16))


class Report(LittleEndianStructure):
    """A board's state. `image` is 0 with no model. `remaining` and the key are its newest lesson's."""

    _fields_ = (
        ("format", c_uint32),
        ("image", c_uint32),
        ("on_trial", c_uint32),
        ("slot_bytes", c_uint32),
        ("memory_bytes", c_uint32),
        ("memory_used", c_uint32),
        ("lessons", c_uint32),
        ("lesson_room", c_uint32),
        ("remaining", c_uint32),
        ("idempotency_key", c_char * IDEMPOTENCY_KEY_BYTES),
        ("damaged_lessons", c_uint32),  # The first firmware's report ends before this.
        ("revision", c_uint32),  # That of revision 1 ends before this.
        ("normal_centres", c_uint32),
        ("normal_room", c_uint32),
        ("settling", c_uint32),  # Windows still to be learned.
        ("damaged_normal", c_uint32),
    )


class Classification(LittleEndianStructure):
    """The header of the reply to CLASSIFY. The anomaly, the embedding and the nearest label follow."""

    _fields_ = (
        ("cycles", c_uint32),
        ("known", c_uint32),
        ("confidence", c_float),
        ("distance", c_float),
    )


class EventRecord(LittleEndianStructure):
    """The header of an EVENT. Its label follows. Times count back from the end of the latest window."""

    _fields_ = (("start_ago_s", c_float), ("end_ago_s", c_float), ("confidence", c_float))


class LessonCycles(LittleEndianStructure):
    """What each part of the last lesson took."""

    _fields_ = (("embedding", c_uint32), ("head_step", c_uint32), ("storing", c_uint32))


class LessonRecord(LittleEndianStructure):
    """The header of one taught window. `remaining` more are to come with the same idempotency key."""

    _fields_ = (
        ("checksum", c_uint32),
        ("sequence", c_uint32),
        ("signal", c_uint32),
        ("key", c_uint32),
        ("number", c_uint32 * 2),
        ("remaining", c_uint32),
        ("idempotency_key", c_char * IDEMPOTENCY_KEY_BYTES),
        ("label", c_char * LABEL_BYTES),
    )


class NormalRecord(LittleEndianStructure):
    """The end of a slot that holds a normal. `settling` more windows are to be learned before it is used."""

    _fields_ = (
        ("checksum", c_uint32),
        ("revision", c_uint32),
        ("signal", c_uint32),
        ("statistics", c_uint32),
        ("centres", c_uint32),
        ("settling", c_uint32),
        ("unused", c_uint32 * 2),
    )


class Seal(LittleEndianStructure):
    """The commit record at the start of a confirmed slot. `image` is the checksum of its image."""

    _fields_ = (("checksum", c_uint32), ("sequence", c_uint32), ("image", c_uint32), ("unused", c_uint32))


class Image(LittleEndianStructure):
    """The header of a model. `snapshot` is its ONNX file's CRC; `signal` covers channels, rate and window."""

    _fields_ = (
        ("checksum", c_uint32),
        ("format", c_uint32),
        ("bytes", c_uint32),
        ("snapshot", c_uint32),
        ("signal", c_uint32),
        ("channels", c_uint16),
        ("window", c_uint16),
        ("rows", c_uint16),
        ("paired", c_uint16),
        ("fft_size", c_uint16),
        ("bands", c_uint16),
        ("layers", c_uint16),
        ("features", c_uint16),
        ("dimensions", c_uint16),
        ("classes", c_uint16),
        ("gravity", c_uint8 * 4),
        ("rate_hz", c_float),
        ("input_scale", c_float),
        ("pool_floor", c_float),
        ("radius", c_float),
        ("core", c_float),
        ("compression", c_float),
        ("unknown_threshold", c_float),
        ("temperature", c_float),
        ("known_tolerance", c_float),
    )


class Extension(LittleEndianStructure):
    """Follows the header of an image of `EXTENDED_FORMAT`."""

    _fields_ = (
        ("front_end", c_uint16),
        ("step", c_uint16),  # Samples from one frame to the next.
        ("hop", c_uint16),  # Frames from one window to the next. It is 0 unless the model spots takes.
        ("longest_wait", c_uint16),  # This and the next are a `Spotter`'s, in windows.
        ("spacing", c_uint16),
        ("lessons", c_uint16),  # This and the next are of a head that is built in.
        ("normal_centres", c_uint32),
        ("presence_bias", c_float),
    )


class MelBand(LittleEndianStructure):
    """The FFT bins in which a mel filter has weights."""

    _fields_ = (("first", c_uint16), ("count", c_uint16))


class Class(LittleEndianStructure):
    """A class and its name. Labels with one `key` are one class."""

    _fields_ = (("key", c_uint32), ("label", c_char * LABEL_BYTES))


class FeatureRow(LittleEndianStructure):
    """A series that gets features: the three channels of its sensor, and its noise floor as a variance."""

    _fields_ = (("sensor", c_uint8 * 3), ("vertical", c_uint8), ("floor", c_float))


class Layer(LittleEndianStructure):
    """The header of a convolution. `padding` steps of `zero_point` come before the input."""

    _fields_ = (
        ("inputs", c_uint16),
        ("outputs", c_uint16),
        ("steps_in", c_uint16),
        ("steps_out", c_uint16),
        ("kernel", c_uint8),
        ("stride", c_uint8),
        ("padding", c_uint8),
        ("zero_point", c_uint8),
        ("output_scale", c_float),
    )


class Requant(LittleEndianStructure):
    """Ends a tile. An output is (sum + bias) * scale, rounded to even and clamped to a byte."""

    _fields_ = (("bias", c_int32 * TILE), ("scale", c_float * TILE))


class Novelty(LittleEndianStructure):
    """The header of the tables behind `anomaly`, which follow the last layer."""

    _fields_ = (
        ("revision", c_uint32),
        ("statistics", c_uint32),
        ("regions", c_uint32),
        ("device_threshold", c_float),
    )


class Region(LittleEndianStructure):
    """Some centres of one class: the squared distance, in levels, at which a window is outside each."""

    _fields_ = (("thresholds", c_float * TILE),)


class RegionRow(LittleEndianStructure):
    """One statistic of a region's centres. A window's level is (statistic - origin) * weight."""

    _fields_ = (("origin", c_float), ("weight", c_float), ("levels", c_int8 * TILE))


def class_key(label: str) -> int:
    return zlib.crc32(label_key(label).encode())


def class_named(label: str) -> Class:
    return Class(key=class_key(label), label=label.encode())


def extension_of(image: bytes) -> Extension:
    """An image that has none behaves as if it had the one that this returns."""
    if Image.from_buffer_copy(image).format == EXTENDED_FORMAT:
        return Extension.from_buffer_copy(image, sizeof(Image))
    return Extension(step=1)

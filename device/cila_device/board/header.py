"""Writes `cila_format.h` from `cila.microcontroller` and its neighbours, so no constant is typed twice."""

import ctypes
import re
from enum import IntEnum
from typing import Any

from cila import centres, events, head, kinds, microcontroller, monitor
from cila_device.board.ports import CORE

HEADER = CORE / "cila_format.h"
_C_TYPES = {
    ctypes.c_char: "char",
    ctypes.c_float: "float",
    ctypes.c_int8: "int8_t",
    ctypes.c_int32: "int32_t",
    ctypes.c_uint8: "uint8_t",
    ctypes.c_uint16: "uint16_t",
    ctypes.c_uint32: "uint32_t",
}
_CONSTANTS = {
    head: (
        *("UNKNOWN", "LESSONS_KEPT", "CONTRAST_RATE", "TAUGHT_CLASS_PENALTY", "OWN_CLASS_BONUS"),
        *("NORMAL_CENTRES", "LESSON_TOLERANCE"),
    ),
    centres: (
        *("RUN_WINDOWS", "RUN_RATIO", "LONE_WINDOWS", "MERGE_COUNT"),
        *("PRIOR_DISTANCE", "PRIOR_WINDOWS", "CAUTION_WINDOWS", "MAX_ANOMALY"),
    ),
    events: ("TAKE_LENGTH", "CHANGE_EVIDENCE"),
    kinds: ("_BACKGROUND",),
    monitor: ("SMOOTHING", "ALERT_WINDOWS", "MAX_LEAD", "_LEAST_ANOMALY"),
}
_LITERALS: dict[type, str] = {int: "{}u", float: "{}f", str: '"{}"'}
_OPENING = """\
/* Made from cila/microcontroller.py by `python -m cila_device.board.header`. Edit that, not this. */
/* clang-format off */
#ifndef CILA_FORMAT_H
#define CILA_FORMAT_H

#include <stdint.h>
"""


def header() -> str:
    shared = vars(microcontroller)
    constants = {name: value for name, value in shared.items() if isinstance(value, int)}
    for module, names in _CONSTANTS.items():
        constants |= {name.lstrip("_"): getattr(module, name) for name in names}
    defines = "".join(f"#define CILA_{name} {_literal(value)}\n" for name, value in constants.items())
    types = [
        kind
        for kind in shared.values()
        if isinstance(kind, type) and kind.__module__ == microcontroller.__name__
    ]
    return "\n".join([_OPENING, defines, *map(typedef, types), "#endif\n"])


def _literal(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_literal, value))
    return _LITERALS[type(value)].format(value)


def typedef(kind: Any) -> str:
    name = re.sub(r"\B(?=[A-Z])", "_", kind.__name__).lower()
    if issubclass(kind, IntEnum):
        prefix = "CILA_" if kind is microcontroller.Status else f"CILA_{name.upper()}_"
        keyword, lines = "enum", [f"{prefix}{member.name} = {member.value}," for member in kind]
    else:
        keyword, lines = "struct", [_field(*field) for field in kind._fields_]
    body = "".join(f"    {line}\n" for line in lines)
    return f"/* {kind.__doc__} */\ntypedef {keyword} {{\n{body}}} cila_{name}_t;\n"


def _field(name: str, kind: Any) -> str:
    if issubclass(kind, ctypes.Array):
        return f"{_C_TYPES[kind._type_]} {name}[{kind._length_}];"
    return f"{_C_TYPES[kind]} {name};"


if __name__ == "__main__":
    HEADER.write_text(header())

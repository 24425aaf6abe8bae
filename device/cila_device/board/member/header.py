"""Writes `cila_member_format.h` from the Python definitions, so that no limit is typed twice."""

from cila import channel, messages, release
from cila_device.board.header import typedef
from cila_device.board.member import layout
from cila_device.board.ports import FIRMWARE
from cila_device.runner import watch

HEADER = FIRMWARE / "member" / "cila_member_format.h"
_OPENING = """\
/* Made by `python -m cila_device.board.member.header`. Edit what that reads, not this. */
/* clang-format off */
#ifndef CILA_MEMBER_FORMAT_H
#define CILA_MEMBER_FORMAT_H

#include <stdint.h>
"""


def header() -> str:
    constants = {name: value for name, value in vars(layout).items() if isinstance(value, int)} | {
        "FRAME_FORMAT": channel.FORMAT,
        "RELEASE_FORMAT": release.FORMAT.version,
        "RELEASE_SIGNATURE_BYTES": release.SIGNATURE_BYTES,
        "MAX_PEERS": channel.MAX_PEERS,
        "BLOCK_WINDOWS": watch.BLOCK_WINDOWS,
        **{name: getattr(messages, name) for name in ("MAX_EVENTS", "MAX_TAKES", "MAX_MANIFEST_BYTES")},
    }
    defines = "".join(f"#define CILA_{name} {value}u\n" for name, value in constants.items())
    return "\n".join([_OPENING, defines, typedef(layout.MemberSettings), typedef(layout.Wiring), "#endif\n"])


if __name__ == "__main__":
    HEADER.write_text(header())

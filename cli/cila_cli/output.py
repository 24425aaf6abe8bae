"""Results as text."""

import re
import sys
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\w.]*$)")


def table(rows: Iterable[Sequence[object]], *, numbers: bool = True) -> str:
    """Aligned columns: the first to the left, and the others to the right if they hold `numbers`."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    align = str.rjust if numbers else str.ljust
    return "\n".join("  ".join([row[0].ljust(first), *map(align, row[1:], widths)]).rstrip() for row in cells)


def printable(text: str) -> str:
    r"""The words of a device or a site must not steer the operator's terminal.

    >>> table([["walk\x1b[2J", 1]])
    'walk?[2J  1'
    """
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def print_json(value: object) -> None:
    """As bytes, since JSON is UTF-8 whatever the locale."""
    import msgspec  # Here, since `cila --help` imports this module.

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value, enc_hook=str)) + b"\n")


@lru_cache(4096)
def spreadsheet_text(text: str) -> str:
    """`text` for a CSV cell, with an apostrophe before it if a spreadsheet would run it.

    >>> spreadsheet_text("=1+1"), spreadsheet_text("-1")
    ("'=1+1", '-1')
    """
    return f"'{text}" if _FORMULA.match(text) else text


def anomaly_text(anomaly: float) -> str:
    """Rounded down, so that a score just under the threshold of 1 does not seem to reach it."""
    return f"{int(anomaly * 1000) / 1000:.3f}"

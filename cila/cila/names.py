"""The names of channels: when two are the same, and how a message lists and counts things."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache


@lru_cache(1024)
def name_key(name: str) -> str:
    """Columns with equal keys are one channel: `accX`, `acc_x` and `Acc X`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Sequence[str]) -> str:
    """The first twelve names, for a message."""
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def counted(count: int, noun: str) -> str:
    """As in "1 window" and "1,200 windows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def numbered(count: int) -> tuple[str, ...]:
    """The names that channels get when their recording has no headings."""
    return tuple(f"ch{index + 1}" for index in range(count))

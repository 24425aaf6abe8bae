"""A file's text, in pieces of bounded size."""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from cila.errors import InputError

MAX_LINE_CHARS = 65_536
_CHUNK_CHARS = 2_000_000
_CHUNK_LINES = 50_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


def open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        head = file.read(1_000_000).rstrip(bytes(range(128, 256)))  # Half a character would rule out UTF-8.
    # A table's text is no prose to judge by, so this takes the first of the encodings that fits.
    match = from_bytes(head, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=100).best()
    if match is None:
        raise InputError("it is not text; save it as CSV.")
    return path.open(encoding=match.encoding, errors="replace")


def chunks(path: Path) -> Iterator[list[str]]:
    """The file's lines, some thousands at a time."""
    with open_text(path) as file:
        while text := file.read(_CHUNK_CHARS):
            lines = (text + file.readline(MAX_LINE_CHARS + 1)).removesuffix("\n").split("\n")
            if max(map(len, lines)) > MAX_LINE_CHARS:
                raise InputError(
                    f"it has a line of over {MAX_LINE_CHARS:,} characters; put one sample on each."
                )
            yield from (lines[start : start + _CHUNK_LINES] for start in range(0, len(lines), _CHUNK_LINES))

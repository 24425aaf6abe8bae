"""A file's text, in chunks of bounded size."""

import io
import re
from collections.abc import Iterator

from cila.errors import InputError
from cila.reading.files import File, check_unpacked

MAX_LINE_CHARS = 65_536
CHUNK_LINES = 50_000
_FIRST_CHUNK_CHARS = 2_000_000  # The rate and the units are judged by it.
_CHUNK_CHARS = 400_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")


class NoTableError(InputError):
    """A file holds nothing that looks like samples."""


def encoding_of(data: bytes) -> str:
    from charset_normalizer import from_bytes  # Here, to spare a runner on a port its memory.

    head = data[:1_000_000].rstrip(bytes(range(128, 256)))  # Half a character would rule out UTF-8.
    # A table's text is no prose to judge by, so this takes the first of the encodings that fits.
    match = from_bytes(head, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=100).best()
    # A serial capture has a few stray bytes, and a logger may leave its file padded with zeros.
    text = str(match)[:4000].strip("\0") if match else ""
    if match is None or len(_CONTROL.findall(text)) > 8 + 0.03 * len(text):
        raise NoTableError("it is not text, nor of a format that Cila reads; save it as CSV.")
    return match.encoding


def chunks(file: File) -> Iterator[list[str]]:
    """The file's lines, some thousands at a time."""
    with file.open() as data:
        encoding, total = encoding_of(data.read(1_000_000)), 0
        data.seek(0)
        with io.TextIOWrapper(data, encoding, errors="replace") as stream:
            while text := stream.read(_CHUNK_CHARS if total else _FIRST_CHUNK_CHARS):
                total += len(text)
                if file.name.lower().endswith(".gz"):  # Its stated size may be false.
                    check_unpacked(total)
                lines = (text + stream.readline(MAX_LINE_CHARS + 1)).removesuffix("\n").split("\n")
                if max(map(len, lines)) > MAX_LINE_CHARS:
                    raise InputError(
                        f"it has a line of over {MAX_LINE_CHARS:,} characters; put one sample on each."
                    )
                yield from (lines[start : start + CHUNK_LINES] for start in range(0, len(lines), CHUNK_LINES))

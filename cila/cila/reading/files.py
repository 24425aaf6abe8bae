"""Lists and opens files, which may be gzipped or lie in a zip archive.

An archive is read in place and never unpacked to disk, so its members cannot write anywhere.
"""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, cast
from zipfile import BadZipFile, ZipFile

from cila.errors import InputError

MAX_UNPACKED_BYTES = 2_000_000_000
MAX_WHOLE_BYTES = 256_000_000  # For the formats that cannot be read in parts.
_HIDDEN = ".", "__MACOSX", "~$"

Parts = tuple[str, ...]


@dataclass(frozen=True)
class File:
    name: str  # The path as it was given, continued through any folder or archive.
    parts: Parts  # The absolute path, in which an archive counts as a folder without its ".zip".
    real: str  # The file on disk, or the archive that holds it, with links resolved.
    member: str = ""  # Its name in that archive.

    @property
    def suffix(self) -> str:
        """In lower case, and without a final ".gz"."""
        _, dot, suffix = self.parts[-1].lower().removesuffix(".gz").rpartition(".")
        return dot + suffix if dot else ""

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                file = stack.enter_context(self._open_stored())
                if self.parts[-1].lower().endswith(".gz"):
                    if not self.member:
                        check_unpacked(_stated_gzip_bytes(file))
                    file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
                yield file
        except (BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InputError(f"it is damaged or cut short ({error}); copy or export it again.") from error

    def read(self, max_bytes: int, kind: str) -> bytes:
        """The whole file, for a `kind` of file that cannot be read in parts."""
        with self.open() as file:
            data = bytearray()
            while len(data) <= max_bytes and (part := file.read(1_000_000)):
                data += part
        if len(data) > max_bytes:
            raise InputError(f"it is over the {max_bytes // 10**6} MB that {kind} may take; save it as CSV.")
        return bytes(data)

    def _open_stored(self) -> IO[bytes]:
        if not self.member:
            return Path(self.real).open("rb")
        try:
            return _archive(self.real).open(self.member)
        except RuntimeError as error:  # It has a password, or a compression that Python lacks.
            raise InputError(f"it cannot be unpacked ({error}); unzip the archive first.") from error


def check_unpacked(size: int, max_bytes: int = MAX_UNPACKED_BYTES) -> None:
    if size > max_bytes:
        raise InputError(f"it unpacks to over {max_bytes // 10**6:,} MB; unpack it, or save it as plain CSV.")


def _stated_gzip_bytes(file: IO[bytes]) -> int:
    """The size in a gzip file's last four bytes. A file that is cut short has other bytes there."""
    packed = file.seek(max(0, file.seek(0, os.SEEK_END) - 4))
    size = int.from_bytes(file.read(), "little")
    file.seek(0)
    return min(size, 1032 * packed)  # Deflate cannot compress by more.


def _archive(path: str) -> ZipFile:
    status = Path(path).stat()
    return _cached_archive(path, status.st_mtime_ns, status.st_size)


@lru_cache(1)
def _cached_archive(path: str, _changed_ns: int, _size: int) -> ZipFile:
    """Opening an archive reads its whole index, which must not be repeated for each member."""
    return ZipFile(path)


class Tree:
    """Walks folders and archives. It remembers the archives' members, so that `find` knows them too."""

    def __init__(self) -> None:
        self._members: dict[Parts, File] = {}

    def walk(self, given: Path | str) -> tuple[Parts | None, list[File]]:
        """The folder that `given` is, or None if it is one file, and its files sorted by name."""
        path = Path(given)
        file = File(str(given), path.absolute().parts, str(path.resolve()))
        if path.is_dir():
            return file.parts, list(self._walk(str(path), file.parts, file.real, {file.real}))
        if not path.is_file():
            raise InputError(f"{given} is not a file or folder; check its name.")
        return (_as_folder(file), self._unzip(file)) if _is_zip(file) else (None, [file])

    def find(self, parts: Parts) -> File | None:
        if file := self._members.get(parts):
            return file
        return File(str(path), parts, str(path)) if (path := Path(*parts)).is_file() else None

    def _walk(self, name: str, parts: Parts, real: str, above: set[str]) -> Iterator[File]:
        with os.scandir(real) as listing:
            items = {item.name: item for item in listing if not item.name.startswith(_HIDDEN)}
        for short, item in sorted(items.items()):
            target = str(Path(item.path).resolve()) if item.is_symlink() else item.path
            file = File(short if name == "." else f"{name}{os.sep}{short}", (*parts, short), target)
            if item.is_dir():
                if target not in above:  # A link may lead back up.
                    yield from self._walk(file.name, file.parts, target, above | {target})
            elif item.is_file() and not _is_zip(file):
                yield file
            elif item.is_file() and _as_folder(file)[-1] not in items:  # Otherwise it has been unzipped here.
                yield from self._unzip(file)

    def _unzip(self, archive: File) -> list[File]:
        try:
            members = [each for each in _archive(archive.real).infolist() if not each.is_dir()]
            check_unpacked(sum(each.file_size for each in members))
        except (BadZipFile, NotImplementedError, UnicodeError) as error:
            raise InputError(f"{archive.name} is not a whole zip archive; download it again.") from error
        except InputError as error:
            raise InputError(f"{archive.name}: {error}") from error
        paths = {tuple(filter(None, each.filename.replace("\\", "/").split("/"))): each for each in members}
        inside = sorted(path for path in paths if path and not any(name.startswith(_HIDDEN) for name in path))
        folder = _as_folder(archive)
        skip = _is_wrapped(inside, folder[-1])
        files = [
            File(f"{archive.name}/{'/'.join(path)}", folder + path[skip:], archive.real, paths[path].filename)
            for path in inside
        ]
        self._members |= {file.parts: file for file in files}
        return files


def _is_zip(file: File) -> bool:
    return file.parts[-1].lower().endswith(".zip")


def _as_folder(archive: File) -> Parts:
    return (*archive.parts[:-1], archive.parts[-1][: -len(".zip")])


def _is_wrapped(paths: list[Parts], archive: str) -> bool:
    """Whether an archive was made of one folder, which then stands for the archive and is not a class."""
    if len({path[0] for path in paths}) != 1 or min(map(len, paths)) < 2:
        return False
    return paths[0][0] == archive or max(map(len, paths)) > 2

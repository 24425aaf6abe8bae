"""Building firmware with CMake, in folders that are kept so that the next build is quick."""

import hashlib
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from cila.errors import CilaError
from cila.files import locked
from cila_device.board.ports import tool

_PACKAGES = "cmake ninja-build g++ gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib"


def cache_folder() -> Path:
    """All that is in it can be made again, and none of it is secret."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cila"


def cmake_build(project: Path, definitions: Mapping[str, str | Path]) -> Path:
    """Builds the project in that folder, and returns the folder that has the results.

    Each set of `definitions` has a folder of its own, where they are stored, so none may be a secret.
    """
    cmake, _, compiler = (tool(name, _PACKAGES) for name in ("cmake", "ninja", "arm-none-eabi-gcc"))
    options = [f"-D{name}={value}" for name, value in sorted(definitions.items())]
    key = hashlib.sha256(repr([str(project), compiler, options]).encode()).hexdigest()[:12]
    folder = cache_folder() / "builds" / f"{project.name}-{key}"
    with locked(folder):
        if not (folder / "build.ninja").exists():
            (folder / "CMakeCache.txt").unlink(missing_ok=True)  # It would remember why a try failed.
            _run(cmake, "-S", project, "-B", folder, "-G", "Ninja", *options)
        _run(cmake, "--build", folder)
    return folder


def _run(*words: str | Path) -> None:
    result = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        complaints = re.sub(r"(?m)^(\[\d+/\d+\]|-- ).*\n", "", result.stdout).strip()
        raise CilaError(f"The firmware did not build; it needs {_PACKAGES}.\n{complaints}")

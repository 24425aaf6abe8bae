"""The Raspberry Pi Pico SDK, which also brings lwIP and Mbed TLS."""

import logging
import os
import subprocess
import tempfile
from pathlib import Path

from cila.errors import CilaError, InputError
from cila.files import locked
from cila_device.board.cmake import cache_folder
from cila_device.board.ports import tool

log = logging.getLogger(__name__)

REPOSITORY = "https://github.com/raspberrypi/pico-sdk.git"
VERSION, COMMIT = "2.2.0", "a1438dff1d38bd9c65dbd693f0e5db4b9ae91779"
SUBMODULES = ("lib/cyw43-driver", "lib/lwip", "lib/mbedtls", "lib/tinyusb")


def pico_sdk() -> Path:
    """The folder that PICO_SDK_PATH names, or else a copy of the pinned commit, which is fetched once."""
    if named := os.environ.get("PICO_SDK_PATH"):
        return _checked(Path(named).resolve())
    folder = cache_folder() / f"pico-sdk-{COMMIT[:12]}"
    with locked(folder.parent):
        if not folder.exists():
            _fetch(folder)
    return folder


def _checked(folder: Path) -> Path:
    if not (folder / "pico_sdk_init.cmake").is_file():
        raise InputError(f"PICO_SDK_PATH names {folder}, which is not the Pico SDK; correct it, or unset it.")
    if missing := [name for name in SUBMODULES if not any((folder / name).glob("*"))]:
        raise InputError(
            f"The Pico SDK in {folder} lacks submodules; there, run: "
            f"git submodule update --init {' '.join(missing)}"
        )
    return folder


def _fetch(folder: Path) -> None:
    """The commit pins the submodules too. `folder` appears only once it is whole."""
    log.info("Fetching the Pico SDK %s into %s; this is needed only once...", VERSION, folder)
    with tempfile.TemporaryDirectory(dir=folder.parent) as drafts:
        (draft := Path(drafts) / folder.name).mkdir()
        _git(draft, "init")
        _git(draft, "remote", "add", "origin", REPOSITORY)
        _git(draft, "fetch", "--depth=1", "origin", COMMIT)
        _git(draft, "checkout", COMMIT)
        _git(draft, "submodule", "update", "--init", "--depth=1", *SUBMODULES)
        draft.rename(folder)


def _git(folder: Path, *words: str) -> None:
    result = subprocess.run([tool("git", "git"), *words], cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise CilaError(
            f"The Pico SDK could not be fetched; check the network, or set PICO_SDK_PATH to a copy of "
            f"version {VERSION}.\n{result.stderr.strip()}"
        )

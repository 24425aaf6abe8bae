"""The USB drive that a Pico shows when it is plugged in with its BOOTSEL button held."""

import logging
import os
from pathlib import Path

from cila.errors import CilaError
from cila_device.board.pico.chips import PICOS, Pico

log = logging.getLogger(__name__)

ROOT = Path("/")
MOUNT_POINTS = "media/*", "media/*/*", "run/media/*/*", "Volumes/*"

_INFO = "INFO_UF2.TXT"


def find_drive(pico: Pico, named: Path | None = None) -> Path:
    places = [named] if named else sorted(place for pattern in MOUNT_POINTS for place in ROOT.glob(pattern))
    drives = {place: found for place in places if (found := _board_of(place))}
    if not drives:
        raise CilaError(
            f"No {pico.name} was found{f' at {named}' if named else ''}; hold its BOOTSEL button while you "
            f"plug it in. To mount its drive by hand, run: udisksctl mount -b /dev/disk/by-label/{pico.drive}"
        )
    if len(drives) > 1:
        raise CilaError(
            f"There are {len(drives)} Picos, at {' and '.join(map(str, drives))}; unplug all but one, or "
            "name it with --drive."
        )
    [(drive, board)] = drives.items()
    if PICOS[board] != pico:
        raise CilaError(
            f"The board at {drive} has the chip of a {PICOS[board].name}, not a {pico.name}; "
            f"give --board {board}."
        )
    return drive


def copy_to(drive: Path, data: bytes) -> None:
    """The board restarts as soon as it has the last block, so its drive may go before the file is closed."""
    is_sent = False
    try:
        with (drive / "CILA.UF2").open("wb") as file:
            file.write(data)
            file.flush()
            is_sent = True
            os.fsync(file.fileno())
    except OSError as error:
        if not is_sent:
            raise CilaError(
                f"The copy to {drive} failed ({error.strerror}); plug it in and try again."
            ) from error
        log.warning(
            "The drive went away before it confirmed the copy; if the board is silent, flash it again."
        )


def _board_of(place: Path) -> str | None:
    try:
        info = (place / _INFO).read_text(errors="replace")
    except OSError:
        return None
    return next((board for board, pico in PICOS.items() if f"Board-ID: {pico.drive}" in info), None)

"""The name and password of a Wi-Fi network, from a private file or from whoever is at the terminal."""

import getpass
import os
import re
import stat
import sys
from pathlib import Path

from cila.errors import InputError
from cila_device.board.member.settings import WiFi

_LONGEST_FILE = 1000
_FILE = "the network's name on its first line and the password on its second"


def read_wifi(path: Path) -> WiFi:
    """No message shows any of the file, since a line may be a password wherever it stands."""
    with path.open("rb") as file:
        mode, data = os.fstat(file.fileno()).st_mode, file.read(_LONGEST_FILE)
    if stat.S_ISREG(mode) and mode & (stat.S_IRGRP | stat.S_IROTH):
        raise InputError(f"Others can read the Wi-Fi password in {path}; run: chmod 600 {path}")
    try:
        lines = re.split(r"\r?\n", data.decode("utf-8-sig").rstrip("\r\n"))
    except UnicodeDecodeError:
        lines = []
    if not 1 <= len(lines) <= 2:
        raise InputError(f"{path} must be UTF-8 text, with {_FILE}.")
    return _checked(lines[0], "".join(lines[1:]))


def ask_wifi() -> WiFi:
    if not sys.stdin.isatty():
        raise InputError(
            f"There is no terminal to ask for the Wi-Fi network; give --wifi FILE, with {_FILE}."
        )
    try:
        return _checked(input("Wi-Fi name: "), getpass.getpass("Wi-Fi password (none if it is open): "))
    except EOFError as error:
        raise InputError("No Wi-Fi network was given, so nothing was flashed.") from error


def _checked(name: str, password: str) -> WiFi:
    if not 1 <= len(name.encode()) <= 32:
        raise InputError("A Wi-Fi name has 1 to 32 bytes; check it.")
    if password and not (8 <= len(password.encode()) <= 63 or re.fullmatch(r"[0-9A-Fa-f]{64}", password)):
        raise InputError("A Wi-Fi password has 8 to 63 bytes, or is 64 hexadecimal digits; check it.")
    return WiFi(name, password)

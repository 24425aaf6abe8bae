"""Who may log in to a broker that the gateway runs, and which topics each may use."""

import re
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Literal

from cila.files import write_atomically
from cila.identity import Topics, device_name
from cila.link import Access

GATEWAY, OBSERVER = "cila.gateway", "cila.observer"  # No device's name has a dot.
_USER = re.compile(r"cila\.gateway|cila\.observer|[\w-]{1,63}", re.ASCII)
_TOPICS = Topics("+")


def permissions(user: str) -> list[tuple[Literal["read", "write"], str]]:
    if user == GATEWAY:
        return [("read", _TOPICS.up("+")), ("write", _TOPICS.down("+"))]
    if user == OBSERVER:
        return [("read", _TOPICS.predictions("+")), ("read", "homeassistant/#")]
    return [
        ("read", _TOPICS.down(user)),
        ("write", _TOPICS.up(user)),
        ("write", _TOPICS.predictions(user)),
        ("write", _TOPICS.discovery(user).replace("cila_+", "+")),  # A wildcard must be a whole level.
    ]


class Logins:
    """One private file for each user, so that a change takes no lock and does not grow with the fleet."""

    def __init__(self, folder: Path, address: Access) -> None:
        self._folder, self._address = folder / "logins", address

    def admit(self, device: str) -> Access:
        """A new login for the device's own topics. It replaces any that the device had."""
        return self._new_login(device_name(device))

    def revoke(self, device: str) -> None:
        """End the device's login, also on a live connection."""
        (self._folder / device_name(device)).unlink(missing_ok=True)
        self._mark_changed()

    def observer(self) -> Access:
        """A login for other software, which can only read plain predictions."""
        return self._existing_or_new(OBSERVER)

    def gateway(self) -> Access:
        self._mark_changed()
        return self._existing_or_new(GATEWAY)

    def revision(self) -> bytes:
        """A value that changes whenever any login does."""
        return (self._folder / ".revision").read_bytes()

    def accepts(self, user: str, password: str) -> bool:
        known = self._password(user) if _USER.fullmatch(user) else None
        return bool(known and secrets.compare_digest(known.encode(), password.encode()))

    def passwords(self) -> dict[str, str]:
        users = [file.name for file in self._folder.glob("[!.]*")]
        return {user: password for user in users if (password := self._password(user))}

    def _password(self, user: str) -> str | None:
        try:
            return (self._folder / user).read_text()
        except FileNotFoundError:
            return None

    def _existing_or_new(self, user: str) -> Access:
        if password := self._password(user):
            return replace(self._address, username=user, password=password)
        return self._new_login(user)

    def _new_login(self, user: str) -> Access:
        password = secrets.token_hex(16)
        write_atomically(self._folder / user, password.encode(), private=True)
        self._mark_changed()
        return replace(self._address, username=user, password=password)

    def _mark_changed(self) -> None:
        """Only a running broker reads this, so it need not survive a power cut."""
        self._folder.mkdir(exist_ok=True)
        (self._folder / ".revision").write_text(secrets.token_hex(8))

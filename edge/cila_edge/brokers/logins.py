"""Who may log in to a broker that the gateway runs, and which topics each may use."""

import logging
import re
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Literal

from cila.errors import StateError
from cila.files import write_atomically
from cila.identity import Topics, device_name
from cila.link import Access

log = logging.getLogger(__name__)

GATEWAY, OBSERVER = "cila.gateway", "cila.observer"  # No device's name has a dot.
_USER = re.compile(r"cila\.gateway|cila\.observer|[\w-]{1,63}", re.ASCII)
_REMEDIES = {
    GATEWAY: "the gateway replaces it when it starts",
    OBSERVER: "restore it from a backup, or delete it and get a new login from `cila fleet observer`",
}
_TOPICS = Topics("+")


def permissions(user: str) -> list[tuple[Literal["read", "write"], str]]:
    if user == GATEWAY:
        return [("read", _TOPICS.up("+")), ("write", _TOPICS.down("+"))]
    if user == OBSERVER:
        plain = _TOPICS.predictions("+"), _TOPICS.events("+"), "homeassistant/#"
        return [("read", topic) for topic in plain]
    return [
        ("read", _TOPICS.down(user)),
        ("write", _TOPICS.up(user)),
        ("write", _TOPICS.predictions(user)),
        ("write", _TOPICS.events(user)),
        ("write", _TOPICS.discovery(user).replace("cila_+", "+")),  # A wildcard must be a whole level.
    ]


class Logins:
    """One private file for each user, so that a change takes no lock and does not grow with the fleet."""

    def __init__(self, folder: Path, address: Access) -> None:
        self._folder, self._address = folder / "logins", address
        self._reported: set[str] = set()

    def admit(self, device: str) -> Access:
        """A new login for the device's own topics. It replaces any that the device had."""
        return self._access(device, self._new_password(device_name(device)))

    def revoke(self, device: str) -> None:
        """End the device's login, also on a live connection."""
        (self._folder / device_name(device)).unlink(missing_ok=True)
        self._mark_changed()

    def observer(self) -> Access:
        """A login for other software, which can only read plain predictions and events."""
        return self._access(OBSERVER, self._password(OBSERVER) or self._new_password(OBSERVER))

    def gateway(self) -> Access:
        """The gateway's own login. Nothing else holds it, so a damaged one is simply replaced."""
        self._mark_changed()
        password = self._usable_password(GATEWAY)
        return self._access(GATEWAY, password or self._new_password(GATEWAY))

    def revision(self) -> bytes:
        """A value that changes whenever any login does."""
        return (self._folder / ".revision").read_bytes()

    def accepts(self, user: str, password: str) -> bool:
        known = self._usable_password(user)
        return bool(known and secrets.compare_digest(known.encode(), password.encode()))

    def passwords(self) -> dict[str, str]:
        users = (file.name for file in self._folder.iterdir())
        return {user: password for user in users if (password := self._usable_password(user))}

    def _usable_password(self, user: str) -> str | None:
        """One damaged login must not stop the others, so it is logged, once, and counts as absent."""
        try:
            return self._password(user) if _USER.fullmatch(user) else None
        except StateError as error:
            if user not in self._reported:
                self._reported.add(user)
                log.error("%s", error)
            return None

    def _password(self, user: str) -> str | None:
        try:
            password = (self._folder / user).read_bytes()
        except (FileNotFoundError, IsADirectoryError):
            return None
        if not re.fullmatch(rb"[0-9a-f]{32}", password):
            remedy = _REMEDIES.get(user, "restore it from a backup, or revoke that device and enrol it again")
            raise StateError(f"{self._folder / user} is damaged; {remedy}.")
        return password.decode()

    def _new_password(self, user: str) -> str:
        password = secrets.token_hex(16)
        write_atomically(self._folder / user, password.encode(), private=True)
        self._mark_changed()
        return password

    def _access(self, user: str, password: str) -> Access:
        return replace(self._address, username=user, password=password)

    def _mark_changed(self) -> None:
        """Only a running broker reads this, so it need not survive a power cut."""
        self._folder.mkdir(exist_ok=True)
        (self._folder / ".revision").write_text(secrets.token_hex(8))

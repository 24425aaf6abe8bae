"""Three ways to a broker, behind one interface: embedded, a supervised Mosquitto, or the user's own."""

import logging
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import msgspec

from cila.files import read_or_create, write_atomically
from cila.formats import Format
from cila.link import Access
from cila_edge.brokers.addresses import spare_port
from cila_edge.brokers.embedded import Embedded
from cila_edge.brokers.external import External
from cila_edge.brokers.mosquitto import Mosquitto
from cila_edge.brokers.settings import EMBEDDED, BrokerSettings

__all__ = ["Broker", "BrokerSettings", "open_broker"]

log = logging.getLogger(__name__)

FORMAT = Format("broker file", 1, "restore a backup, or delete it and name the broker")


class Broker(Protocol):
    """Logins can be changed from any process, whether or not the broker is running."""

    def check(self) -> None:
        """Raise CilaError if the broker could not start now."""

    def running(self) -> AbstractContextManager[Access]:
        """Keep the broker up, and give the gateway's own way in."""

    def admit(self, device: str) -> Access:
        """A new login to the device's own topics, in place of any that it had."""

    def revoke(self, device: str) -> None:
        """End the device's login, on a live connection too."""

    def observer(self) -> Access:
        """A login for other software, which can only read plain predictions."""


class _Choice(msgspec.Struct):
    settings: BrokerSettings
    embedded_port: int  # Chosen once, since enrolments hold it.
    format: int = FORMAT.version


def open_broker(folder: Path, settings: BrokerSettings | None = None) -> Broker:
    """The broker that `settings` choose. With empty ones, it is the one that `folder` last had."""
    path, unset = folder / "broker.json", BrokerSettings()
    stored = read_or_create(path, lambda: msgspec.json.encode(_Choice(unset, spare_port())))
    choice = FORMAT.decode(stored, _Choice, path)
    if settings and settings.ca:
        settings = replace(settings, ca=str(Path(settings.ca).resolve()))
    if settings is None or settings in (unset, choice.settings):
        return _broker(folder, choice)
    choice.settings = settings
    broker = _broker(folder, choice)
    broker.check()  # A slip must not replace a choice that works.
    write_atomically(path, msgspec.json.encode(choice), private=True)  # A URL may hold a password.
    if any(folder.glob("logins/*")):
        log.warning("The broker's settings changed. Enrol again any device that holds another address.")
    return broker


def _broker(folder: Path, choice: _Choice) -> Broker:
    settings = choice.settings
    if settings.listen:
        return Mosquitto(folder, settings.listen, settings.port or 8883, settings.advertise)
    if settings.url in ("", EMBEDDED):
        return Embedded(folder, settings.port or choice.embedded_port)
    return External(settings.url, Path(settings.ca) if settings.ca else None)

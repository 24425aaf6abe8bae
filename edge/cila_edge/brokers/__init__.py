"""The gateway's MQTT broker: an embedded one, a supervised Mosquitto, or the user's own.

All three have the same methods. `check` raises CilaError if the broker could not start now, and `running`
keeps it up and gives the gateway's own login. `admit`, `revoke` and `observer` manage the other logins, from
any process and whether or not the broker is running.
"""

import logging
from dataclasses import replace
from pathlib import Path

import msgspec

from cila.errors import StateError
from cila.files import read_or_create, write_atomically
from cila.formats import Format
from cila_edge.brokers.addresses import spare_port
from cila_edge.brokers.certificates import AUTHORITY_FILE, Authority
from cila_edge.brokers.embedded import Embedded
from cila_edge.brokers.external import External
from cila_edge.brokers.mosquitto import Mosquitto
from cila_edge.brokers.settings import EMBEDDED, BrokerSettings

__all__ = ["Broker", "BrokerSettings", "open_broker"]

log = logging.getLogger(__name__)

_CHOOSE_AGAIN = "start the gateway with --listen or --broker"
FORMAT = Format("broker file", 1, f"restore it from a backup, or delete it and {_CHOOSE_AGAIN}")
Broker = Embedded | Mosquitto | External


class _Choice(msgspec.Struct):
    settings: BrokerSettings
    embedded_port: int  # Chosen once, since devices' enrolment files hold it.
    format: int = FORMAT.version


def open_broker(folder: Path, settings: BrokerSettings | None = None) -> Broker:
    """The broker that `settings` choose. If they are empty, the one last chosen for `folder`."""
    path, unset = folder / "broker.json", BrokerSettings()
    has_logins = any(folder.glob("logins/[!.]*"))
    if path.exists() or not has_logins:
        stored = read_or_create(path, lambda: msgspec.json.encode(_Choice(unset, spare_port())))
        choice = FORMAT.decode(stored, _Choice, path)
    elif settings in (None, unset):  # A new choice would have another port, and no device would find it.
        raise StateError(f"{path} is missing; restore it from a backup, or {_CHOOSE_AGAIN}.")
    else:
        choice = _Choice(unset, spare_port())
    if settings and settings.ca:
        settings = replace(settings, ca=str(Path(settings.ca).resolve()))
    if settings is None or settings in (unset, choice.settings):
        return _broker(folder, choice)
    if settings.listen and not choice.settings.listen:
        Authority.create(folder / AUTHORITY_FILE)
    choice.settings = settings
    broker = _broker(folder, choice)
    broker.check()  # Mistaken settings must not replace ones that work.
    write_atomically(path, msgspec.json.encode(choice), private=True)  # A URL may hold a password.
    if has_logins:
        log.warning(
            "The broker's settings changed, but enrolments hold the old ones. For each device that no longer "
            "connects, run `cila fleet revoke NAME`, then `cila fleet enrol NAME`, and give it the new file."
        )
    return broker


def _broker(folder: Path, choice: _Choice) -> Broker:
    settings = choice.settings
    if settings.listen:
        return Mosquitto(folder, settings.listen, settings.port or 8883, settings.advertise)
    if settings.url in ("", EMBEDDED):
        return Embedded(folder, settings.port or choice.embedded_port)
    return External(settings.url, Path(settings.ca) if settings.ca else None)

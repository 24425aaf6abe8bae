"""Installing or upgrading a device or a gateway on a Linux board, over ssh."""

import logging
import re
import secrets
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Literal, Protocol

import msgspec

from cila.errors import InputError
from cila.identity import Enrolment, device_name
from cila_device.deploy.host import Host, Refused
from cila_device.deploy.installer import InstallRequest
from cila_device.deploy.wheel import cpu_torch, own_wheel

__all__ = ["Host", "Registrar", "RemoteFleet", "deploy"]

log = logging.getLogger(__name__)

TORCH_INDEX = "https://download.pytorch.org/whl/cpu"


class Registrar(Protocol):
    """A fleet that can give a new board its identity."""

    def enrol(self, name: str, /) -> Enrolment: ...

    def revoke(self, name: str, /) -> object: ...


@dataclass(frozen=True)
class RemoteFleet:
    """The fleet of a gateway that `deploy` installed."""

    gateway: Host

    def enrol(self, name: str) -> Enrolment:
        return msgspec.json.decode(self.gateway.call("enrol", name)["enrolment"], type=Enrolment)

    def revoke(self, name: str) -> None:
        self.gateway.call("revoke", name)


def deploy(
    host: Host,
    role: Literal["device", "gateway"] = "device",
    *,
    enrolment: Enrolment | None = None,
    fleet: Registrar | None = None,
    name: str | None = None,
    arguments: Sequence[str] | None = None,
    wait_s: float = 120,
    torch_index: str | None = None,
) -> str:
    """Leave `role` running on `host`, or else leave what ran before. Returns a line that says what was done.

    A device takes `enrolment`, else keeps the one it has, else is enrolled in `fleet` as `name`.
    `arguments` end the service's command line; without them an upgrade keeps the last ones.
    """
    name = name and device_name(name)
    board = host.call("check", role)
    registrar = None
    if role == "device" and not enrolment and not board["enrolled"]:
        if not (registrar := fleet):
            raise InputError(
                f"{host.address} has no identity yet, and there is no fleet here to give it one; "
                "name one with GATEWAY=user@host or FLEET=folder, or give ENROLMENT=file."
            )
        enrolment = registrar.enrol(name or _name_after(board["name"]))
        log.info("Enrolled %s as %s.", host.address, enrolment.device)
    elif name:
        log.warning("%s is not being enrolled, so the name %s is not used.", host.address, name)
    wheel_name, wheel = own_wheel()
    request = InstallRequest(
        role,
        wheel_name,
        b64encode(wheel).decode(),
        unit=resources.files(__package__).joinpath("cila@.service").read_text(),
        torch=cpu_torch(),
        torch_index=torch_index or TORCH_INDEX,
        wait_s=wait_s,
        enrolment=msgspec.json.encode(enrolment).decode() if enrolment else None,
        arguments=None if arguments is None else list(arguments),
    )
    try:
        done = host.call("install", request)
    except Refused:
        if registrar and enrolment:  # The board has thrown that identity away.
            registrar.revoke(enrolment.device)
        raise
    verb = "Upgraded" if done["upgraded"] else "Installed"
    return f"{verb} the {role} on {host.address}. It is running as cila@{role}, with: {done['arguments']}"


def _name_after(machine: str) -> str:
    """Every new Pi is called raspberrypi, so a name needs more than that."""
    return "-".join([*re.findall(r"[A-Za-z0-9]+", machine[:40]), secrets.token_hex(2)])

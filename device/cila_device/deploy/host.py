"""A Linux board, reached with the user's own ssh and its configuration."""

import shlex
import subprocess
from dataclasses import dataclass
from importlib import resources
from typing import Any

import msgspec

from cila.errors import CilaError, InputError

_SSH_FAILED, _NO_PYTHON = 255, 99
_START_PYTHON = (
    f"python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || exit {_NO_PYTHON}; exec python3 -I -"
)


class Refused(CilaError):
    """The board refused, and is unchanged. After any other failure, its state is unknown."""


@dataclass(frozen=True)
class Host:
    """`address` is whatever ssh takes: an alias, user@name or ssh://user@name:port."""

    address: str
    ssh: tuple[str, ...] = ("ssh",)

    def __post_init__(self) -> None:
        if self.address.startswith("-") or self.address.split() != [self.address]:
            raise InputError(f"{self.address!r} is not a host; write it as user@name.")

    def call(self, function: str, argument: object) -> dict[str, Any]:
        """Run one of the installer's functions there. Code and secrets both travel on standard input."""
        source = resources.files(__package__).joinpath("installer.py").read_text("utf-8")
        program = f"{source}\nanswer(lambda: {function}({argument!r}))\n"
        command = *self.ssh, "-T", "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=15", self.address
        result = subprocess.run(
            [*command, shlex.join(["sh", "-c", _START_PYTHON])],
            input=program.encode(),
            stdout=subprocess.PIPE,
        )
        if result.returncode == _SSH_FAILED:
            raise CilaError(f"ssh failed or was cut off; check that this works: ssh {self.address} true")
        if result.returncode == _NO_PYTHON:
            raise CilaError(f"{self.address} has no Python 3.11 or later; install Debian 12 or a newer OS.")
        if result.returncode or not result.stdout.strip():
            raise CilaError(f"The installer failed on {self.address}; its output is above.")
        reply: dict[str, Any] = msgspec.json.decode(result.stdout.splitlines()[-1])  # A login may print too.
        if "refusal" in reply:
            raise Refused(f"{self.address}: {reply['refusal']}")
        return reply

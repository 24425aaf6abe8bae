"""Where a broker or a coordinator can listen, and the names by which clients can reach it."""

import errno
import random
import re
import resource
import socket
import time
from contextlib import suppress

import psutil

from cila.errors import CilaError, InputError

LOOPBACK = "127.0.0.1"


def host_names(listen: str) -> tuple[str, ...]:
    """This machine's current IP addresses, then its host names, which last when the addresses change."""
    if listen.startswith("127.") or listen in ("localhost", "::1"):
        return (listen,)
    addresses = [listen]
    if listen in ("0.0.0.0", "::"):
        addresses = [
            entry.address
            for interface in psutil.net_if_addrs().values()
            for entry in interface
            if entry.family == _family(listen) and not entry.address.startswith(("127.", "::1", "fe80"))
        ]
    machine = socket.gethostname()
    return (*addresses, f"{machine.partition('.')[0]}.local", machine)


def check_address(*hosts: str | None, port: int) -> None:
    """Refuse a port that is out of range, and any host that is neither a name nor an IP address."""
    for host in filter(None, hosts):
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,253}|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", host):
            raise InputError(
                f"{host[:80]!r} is not a plain host name or IP address; give any port with --port."
            )
    if not 0 <= port <= 65535:
        raise InputError(f"{port} is not a port; choose one up to 65535.")


def spare_port() -> int:
    """A free port below the range that the kernel uses for outgoing connections, so that it stays free."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_768)
        with suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port


def listening_socket(host: str, port: int) -> socket.socket:
    """Waits up to a second for the port, since the child of a process just killed may still hold it."""
    deadline = time.monotonic() + 1
    while True:
        try:
            return socket.create_server((host, port), family=_family(host))
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise CilaError(
                    f"Cannot listen on {host}:{port}: {error.strerror}; "
                    "stop the program that uses that address, or choose another with --listen or --port."
                ) from error
        time.sleep(0.05)


def allow_open_files() -> None:
    """Raise the limit for this process and its children, or 1,024 would also be the limit on devices."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(65536, hard)), hard))


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET

"""Where a broker can listen, and by which names devices can reach it."""

import errno
import random
import resource
import socket
import time

import psutil

from cila.errors import CilaError

LOOPBACK = "127.0.0.1"


def names(listen: str) -> tuple[str, ...]:
    """Today's addresses, then the names that should outlive them."""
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


def spare_port() -> int:
    """A free port below those that the kernel lends to outgoing connections, so that it stays free."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_768)
        if not _bind_error(LOOPBACK, port):
            return port


def require_free(host: str, port: int) -> None:
    """Refuse an address that cannot be had, once the broker of a gateway just killed has had time to go."""
    deadline = time.monotonic() + 1
    while error := _bind_error(host, port):
        if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
            raise CilaError(
                f"The broker cannot listen on {host}:{port} ({error.strerror}); "
                "stop what holds that address, or choose another with --listen or --port."
            )
        time.sleep(0.05)


def allow_open_files() -> None:
    """Raise the limit for this process and its children, or 1,024 would also be the limit on devices."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(65536, hard)), hard))


def _bind_error(host: str, port: int) -> OSError | None:
    with socket.socket(_family(host)) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        try:
            probe.bind((host, port))
        except OSError as error:
            return error
    return None


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET

"""Where the dashboard listens, and the private link to it."""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from cila.errors import CilaError, StateError
from cila.files import write_atomically
from cila_edge.brokers.addresses import LOOPBACK, spare_port
from cila_edge.dashboard.app import create_app
from cila_edge.fleet import Fleet

log = logging.getLogger(__name__)

TOKEN_FILE = "dashboard.token"
PORT_FILE = "dashboard.port"


def link(folder: Path, patience_s: float = 0) -> str:
    """The page's address. The token is its fragment, which a browser sends to no server."""
    deadline = time.monotonic() + patience_s  # A gateway's first start takes some seconds.
    if patience_s and not (folder / TOKEN_FILE).exists():
        log.info("Waiting for a gateway to serve %s...", folder)
    while not (folder / TOKEN_FILE).exists() and time.monotonic() < deadline:
        time.sleep(0.2)
    try:
        port, token = ((folder / name).read_text().strip() for name in (PORT_FILE, TOKEN_FILE))
    except FileNotFoundError as error:
        raise StateError(f"{folder} has no dashboard yet; start `cila gateway` first.") from error
    return f"http://{LOOPBACK}:{port}/#token={token}"


@contextmanager
def serving(fleet: Fleet, port: int = 0) -> Iterator[None]:
    """Serve from background threads. With no `port`, on last time's if that is free."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns of each request that waits.
    channels: dict[int, Any] = {}
    with _listen(fleet.folder, port) as listener:
        port = listener.getsockname()[1]
        write_atomically(fleet.folder / PORT_FILE, str(port).encode())
        server: Any = create_server(
            create_app(fleet, _token(fleet.folder)),
            channels,
            sockets=[listener],
            threads=8,  # A request for signal holds one until its device answers.
            max_request_body_size=4096,
            asyncore_use_poll=True,  # The embedded broker's sockets can outnumber what select() takes.
        )
        (thread := threading.Thread(target=server.run, name="dashboard", daemon=True)).start()
        log.info("The dashboard is at %s:%d; `cila fleet dashboard` prints its private link.", LOOPBACK, port)
        try:
            yield
        finally:
            server.task_dispatcher.shutdown(timeout=1)
            with suppress(OSError):  # If the server was awake, it may close the trigger before it is pulled.
                server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
            thread.join()


def _token(folder: Path) -> str:
    path = folder / TOKEN_FILE
    if not path.exists() or not path.read_text().strip():
        write_atomically(path, secrets.token_urlsafe(24).encode(), private=True)
    return path.read_text().strip()


def _listen(folder: Path, port: int) -> socket.socket:
    if not port:
        with suppress(OSError, ValueError, OverflowError):
            return socket.create_server((LOOPBACK, int((folder / PORT_FILE).read_text())))
    try:
        return socket.create_server((LOOPBACK, port or spare_port()))
    except OSError as error:
        raise CilaError(
            f"The dashboard cannot listen on port {port}; stop what holds it, or change dashboard.port."
        ) from error

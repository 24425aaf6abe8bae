"""Flower's processes, which carry every byte between a coordinator and its sites.

Flower's pins clash with amqtt's, so it has an environment of its own. `superlink.py` and `supernode.py`
run there, and import nothing of Cila's.
"""

import os
import secrets
import shlex
import socket
import subprocess
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from cila import processes
from cila.errors import CilaError
from cila.files import write_atomically
from cila_edge.brokers.addresses import spare_port
from cila_edge.federation.membership import Membership

# Takes the public keys of the sites that may connect, requests by site, and a timeout. Returns the replies.
Exchange = Callable[[Mapping[str, str], Mapping[str, bytes], float], dict[str, bytes]]
REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_ENVIRONMENT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_LOG_LEVEL": "ERROR",
    "OMP_NUM_THREADS": "1",
    "no_proxy": "127.0.0.1,localhost",
}


def interpreter() -> Path:
    """The Python that has Flower: in the environment `CILA_FLOWER`, or else in one beside Cila's own."""
    home = Path(os.environ.get("CILA_FLOWER") or f"{sys.prefix}-flower")
    pin = REQUIREMENTS.read_text().strip()  # Exact, since the two scripts use more than its public API.
    if not any(home.glob(f"lib/*/site-packages/{pin.replace('==', '-')}.dist-info")):
        place = shlex.quote(str(home))
        raise CilaError(
            "Federation needs Flower, in an environment of its own; run `make federation`, "
            f"or: python3 -m venv {place} && {place}/bin/pip install {pin}"
        )
    return home / "bin/python"


@contextmanager
def superlink(folder: Path, listener: socket.socket, pem: bytes) -> Iterator[Exchange]:
    """Serve sites on `listener`, with the key and certificate `pem`."""
    write_atomically(folder / "server.pem", pem, private=True)
    words = listener.fileno(), folder / "server.pem"
    with _running("superlink.py", folder, words, listener.fileno()) as process:

        def exchange(
            keys: Mapping[str, str], requests: Mapping[str, bytes], patience_s: float
        ) -> dict[str, bytes]:
            assert process.stdout
            _write_line(process, msgspec.json.encode([keys, requests, patience_s]))
            if not (line := process.stdout.readline()):
                raise CilaError(f"Flower's SuperLink has stopped; {folder / 'flower.log'} says why.")
            return msgspec.json.decode(line, type=dict[str, bytes])

        yield exchange


def supernode(folder: Path, membership: Membership, answer: Callable[[bytes], bytes]) -> None:
    """Answer the coordinator until it refuses this site's key, or has been unreachable for a minute."""
    files = {
        "root-certificates": membership.authority.encode(),
        "auth-supernode-private-key": membership.key.encode(),
        "superexec-auth-secret-file": secrets.token_bytes(32),
    }
    words: list[object] = ["--superlink", membership.address, "--max-wait-time", "60"]
    words += ["--isolation", "process", "--host", "127.0.0.1", "--port", spare_port()]
    for option, data in files.items():
        write_atomically(folder / option, data, private=True)
        words += [f"--{option}", folder / option]
    with _running("supernode.py", folder, words) as process:
        for line in process.stdout or ():
            _write_line(process, b64encode(answer(b64decode(line))))


@contextmanager
def _running(
    script: str, folder: Path, words: Sequence[object], *inherited: int
) -> Iterator[subprocess.Popen[bytes]]:
    # Other Flower settings, such as a database or tracing, are meant for other programs.
    outer = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
    with (folder / "flower.log").open("w") as log:
        process = processes.start(
            [interpreter(), "-I", Path(__file__).with_name(script), *words],
            env=outer | _ENVIRONMENT | {"FLWR_HOME": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            pass_fds=inherited,
        )
    try:
        yield process
    finally:
        processes.stop(process)


def _write_line(process: subprocess.Popen[bytes], line: bytes) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):  # The caller notices when the process's output ends.
        process.stdin.write(line + b"\n")
        process.stdin.flush()

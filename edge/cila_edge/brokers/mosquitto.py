"""Mosquitto as the gateway's child, with TLS, a login for each device and topic access lists."""

import hashlib
import logging
import os
import pwd
import re
import secrets
import shutil
import signal
import subprocess
import threading
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cila import processes
from cila.errors import CilaError
from cila.files import write_atomically
from cila.link import Access
from cila_edge.brokers import addresses
from cila_edge.brokers.certificates import AUTHORITY_FILE, Authority
from cila_edge.brokers.logins import Logins, permissions

log = logging.getLogger(__name__)

_CHECK_S, _RESTART_S = 0.2, 5.0
_SYSTEM_PATH = "/usr/sbin:/usr/local/sbin"  # Debian keeps these off an ordinary user's PATH.
_APPARMOR_PROFILE = Path("/etc/apparmor.d/mosquitto")  # Recent Ubuntu has one.
_LOOPBACK_NAMES = "127.0.0.1", "::1", "localhost"
# Mosquitto 2.1 deprecates `password_file` and `acl_file` for plugins that 2.0 lacks. They work until 3.0.
# TLS 1.2 is the least, with only the suite that boards have. Other clients choose 1.3.
# Paths are relative: under root, Mosquitto runs as a user who cannot reach its folder from outside.
_CONFIGURATION = """\
listener {port} {listen}
certfile broker.pem
keyfile broker.pem
tls_version tlsv1.2
ciphers ECDHE-ECDSA-AES128-GCM-SHA256
allow_anonymous false
password_file passwords
acl_file rights
max_packet_size 131072
max_queued_messages 10000
max_queued_bytes 33554432
set_tcp_nodelay true
log_dest stderr
log_timestamp false
log_type error
log_type information
connection_messages false
"""


class Mosquitto(Logins):
    def __init__(self, folder: Path, listen: str, port: int, advertise: str = "") -> None:
        remedy = "delete it and broker.json, start the gateway with --listen, and enrol every device again"
        self._authority = Authority(folder / AUTHORITY_FILE, remedy)
        self._listen, self._run = listen, folder / "run"
        self._advertised = (advertise,) if advertise else ()
        self._user = _unprivileged_user()
        # What Mosquitto's files were last written from.
        self._written_revision: bytes | None = None
        self._written_names: set[str] = set()
        hosts = self._advertised or addresses.host_names(listen)
        super().__init__(folder, Access(hosts, port, tls=True, ca=self._authority.pem, pinned=True))

    def check(self) -> None:
        _program()
        addresses.listening_socket(self._listen, self._address.port).close()

    @contextmanager
    def running(self) -> Iterator[Access]:
        access = self.gateway()
        stop = threading.Event()
        supervisor = threading.Thread(target=self._supervise, args=[self._start(), stop], daemon=True)
        supervisor.start()
        try:
            own_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._listen, self._listen)
            yield replace(access, hosts=(own_host,))
        finally:
            stop.set()
            supervisor.join()

    def _supervise(self, process: subprocess.Popen[str], stop: threading.Event) -> None:
        while not stop.wait(_CHECK_S):
            try:
                if process.poll() is not None:
                    log.warning("Mosquitto ended with status %d; starting it again.", process.returncode)
                    process = self._start()
                elif self._update_files():
                    process.send_signal(signal.SIGHUP)  # It also drops the clients whose login has gone.
            except (CilaError, OSError) as error:
                log.error("%s", error)
                stop.wait(_RESTART_S)
        process.kill()  # It stores nothing. The thread that relays its log closes the pipe.
        process.wait()

    def _start(self) -> subprocess.Popen[str]:
        self.check()
        self._write("mosquitto.conf", _CONFIGURATION.format(port=self._address.port, listen=self._listen))
        self._written_revision, self._written_names = None, set()
        self._update_files()
        self._run.chmod(0o711)
        addresses.allow_open_files()
        process = processes.start(
            [_program(), "-c", "mosquitto.conf"],
            cwd=self._run,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
            user=self._user and self._user.pw_uid,
            group=self._user and self._user.pw_gid,
            extra_groups=self._user and [],
        )
        assert process.stderr
        errors = []
        for line in process.stderr:
            if line.endswith(" running\n"):
                threading.Thread(target=_relay_log, args=[process], daemon=True).start()
                return process
            if "Error" in line:
                errors.append(line.strip())
        processes.stop(process)
        raise _start_failure(errors[0] if errors else "it gave no reason", self._run.resolve())

    def _update_files(self) -> bool:
        """Follow changes to the logins and to this machine's addresses. Returns whether there were any."""
        revision = self.revision()
        names = {*self._advertised, *addresses.host_names(self._listen), *_LOOPBACK_NAMES}
        new_logins, new_names = revision != self._written_revision, names != self._written_names
        if new_logins:
            passwords = self.passwords()
            self._write("rights", _access_lists(passwords))
            self._write("passwords", "".join(f"{user}:{_hashed(word)}\n" for user, word in passwords.items()))
        if new_names:  # A gateway may start before its network does.
            self._write("broker.pem", self._authority.issue(names).decode())
        self._written_revision, self._written_names = revision, names
        return new_logins or new_names

    def _write(self, name: str, text: str) -> None:
        write_atomically(self._run / name, text.encode(), private=True)
        if self._user:
            os.chown(self._run / name, self._user.pw_uid, self._user.pw_gid)


def _program() -> str:
    if program := shutil.which("mosquitto") or shutil.which("mosquitto", path=_SYSTEM_PATH):
        return program
    raise CilaError("Listening on a network needs Mosquitto; run: sudo apt install mosquitto")


def _unprivileged_user() -> pwd.struct_passwd | None:
    """The user that Mosquitto runs as when the gateway is root."""
    if os.geteuid():
        return None
    try:
        return pwd.getpwnam("mosquitto")
    except KeyError:
        return pwd.getpwnam("nobody")


def _start_failure(error: str, run: Path) -> CilaError:
    usage = subprocess.run([_program(), "-h"], capture_output=True, errors="replace").stdout
    if (version := re.search(r"version (\d\S*)", usage)) and not version[1].startswith("2."):
        advice = f"It is version {version[1]}, and Cila needs version 2."
    elif "Unable to open config" in error and _APPARMOR_PROFILE.exists():
        advice = (
            f'AppArmor probably forbids it to read {run}. Add the line `"{run}/*" r,` to '
            f"/etc/apparmor.d/local/mosquitto, then run: sudo apparmor_parser -r {_APPARMOR_PROFILE}"
        )
    else:
        advice = f"To see its whole log, run `mosquitto -v -c mosquitto.conf` in {run}."
    return CilaError(f"Mosquitto did not start ({error}). {advice}")


def _access_lists(users: Iterable[str]) -> str:
    """A list for each user. Mosquitto's shorter `pattern` lines would also apply to the observer."""
    lines = []
    for user in users:
        lines += [f"user {user}", *(f"topic {kind} {topic}" for kind, topic in permissions(user))]
    return "\n".join(lines) + "\n"


def _hashed(password: str) -> str:
    """As mosquitto_passwd would write it, without a process for each of a thousand users."""
    salt, rounds = secrets.token_bytes(12), 101
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, rounds)
    return f"$7${rounds}${b64encode(salt).decode()}${b64encode(digest).decode()}"


def _relay_log(process: subprocess.Popen[str]) -> None:
    assert process.stderr
    with process.stderr as lines:
        for line in lines:
            level = logging.WARNING if "Error" in line else logging.DEBUG
            log.log(level, "Mosquitto: %s", line.strip())

"""What runs on the board. It goes over ssh to the system Python, so it needs only the standard library.

~/.local/share/cila/ROLE/state       lessons, outbox or fleet; never touched here
                         releases/*  a virtual environment, an enrolment and a `start` script
                         current     a link to one release; replacing it is the whole switch
"""

import fcntl
import getpass
import importlib.util
import json
import os
import platform
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

NEEDED_MB = {"device": 1000, "gateway": 2500}


class Refusal(Exception):
    """One line for the user: the cause, then the way out."""


@dataclass(frozen=True)
class InstallRequest:
    role: str
    wheel_name: str
    wheel_base64: str
    unit: str
    torch: str
    torch_index: str
    wait_s: float
    enrolment: str | None  # With None, this and the arguments stay as they were.
    arguments: list[str] | None


def answer(verb: Callable[[], dict[str, object]]) -> None:
    """Standard output carries one line of JSON, and standard error all that is for people."""
    os.umask(0o077)
    try:
        print(json.dumps(verb()))
    except (Refusal, OSError) as error:
        print(json.dumps({"refusal": str(error)}))


def check(role: str) -> dict[str, object]:
    """Refuse a board that cannot run `role`. Nothing is changed."""
    if sys.platform != "linux" or sys.maxsize < 2**32:  # A 32-bit Pi OS runs a 64-bit kernel too.
        raise Refusal("it does not run a 64-bit Linux, which onnxruntime needs; install the 64-bit OS.")
    if not importlib.util.find_spec("ensurepip"):
        raise Refusal("its Python cannot make environments; run there: sudo apt install python3-venv")
    if role == "gateway" and not shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin"):
        raise Refusal("a gateway needs Mosquitto; run there: sudo apt install mosquitto")
    if (free_mb := shutil.disk_usage(Path.home()).free // 10**6) < NEEDED_MB[role]:
        raise Refusal(f"it has {free_mb} MB free and a {role} needs {NEEDED_MB[role]}; make room.")
    if not _succeeds("systemctl", "--user", "show-environment"):
        raise Refusal("systemd runs no services for this user; run there: sudo apt install libpam-systemd")
    # A board that has lost its enrolment must not silently become another device.
    return {"name": platform.node(), "enrolled": (_home(role) / "current").is_symlink()}


def install(request: InstallRequest) -> dict[str, object]:
    """Build a release beside the running one, switch to it, and switch back unless it comes alive."""
    home = _home(request.role)
    (home / "releases").mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal("another install is under way; wait for it to end.") from None
        previous = (home / "current").resolve() if (home / "current").exists() else None
        release = Path(tempfile.mkdtemp(dir=home / "releases", prefix=""))
        try:
            arguments = _configure(request, release)
            _install_unit(request)
            _build(request, release)
            if request.role == "gateway":
                _train_one_step(release)
            _start_or_roll_back(request, release, previous)
        finally:
            for folder in (home / "releases").iterdir():
                is_ours = folder == release or _is_release(folder)
                if is_ours and folder.resolve() != (home / "current").resolve():
                    shutil.rmtree(folder)
    return {"upgraded": previous is not None, "arguments": shlex.join(arguments)}


def _is_release(folder: Path) -> bool:
    """Whether an install made this folder. Its script then names the folder itself, and a copy's does not."""
    start = folder / "start"
    return start.is_file() and shlex.quote(_cila(folder)).encode() in start.read_bytes()


def _json_text(path: Path, option: str) -> str:
    """The contents of a file of the running release, if they are whole. `option` can replace them."""
    try:
        json.loads(text := path.read_text())
    except (FileNotFoundError, ValueError):
        raise Refusal(
            f"{path} is {'damaged' if path.exists() else 'missing'}; give {option} again."
        ) from None
    return text


def _configure(request: InstallRequest, release: Path) -> list[str]:
    arguments, current = request.arguments, _home(request.role) / "current"
    if arguments is None:
        last = _json_text(current / "arguments.json", "ARGS") if current.is_symlink() else None
        arguments = json.loads(last) if last else _default_arguments(request.role)
    (release / "arguments.json").write_text(json.dumps(arguments))
    state, enrolment = _home(request.role) / "state", release / "enrolment.json"
    if request.role == "gateway":
        command = ["gateway", "--fleet", str(state)]
    else:
        enrolment.write_text(request.enrolment or _json_text(current / "enrolment.json", "ENROLMENT"))
        _require_broker(**json.loads(enrolment.read_text())["broker"])
        command = ["run", "--enrolment", str(enrolment), "--state", str(state), "--quiet"]
    (release / "start").write_text(f"#!/bin/sh\nexec {shlex.join([_cila(release), *command, *arguments])}\n")
    (release / "start").chmod(0o700)
    return arguments


def _default_arguments(role: str) -> list[str]:
    if role == "gateway":
        return ["--listen", "0.0.0.0"]
    ports = list(Path("/dev/serial/by-id").glob("*"))
    if len(ports) > 1:
        raise Refusal(f"it has several serial ports; give one with ARGS: {', '.join(map(str, ports))}")
    return [str(ports[0]) if ports else "/dev/ttyACM0"]


def _require_broker(hosts: list[str], port: int, **_: object) -> None:
    """Fail now rather than after minutes of installing."""
    for host in hosts:
        with suppress(OSError), socket.create_connection((host, port), timeout=5):
            return
    raise Refusal(
        f"it cannot reach the broker at {' or '.join(hosts)}, port {port}; "
        "start the gateway first, with --listen 0.0.0.0 if it is on another machine."
    )


def _install_unit(request: InstallRequest) -> None:
    user = getpass.getuser()
    linger = "loginctl", "enable-linger", user  # Without it, the service would end at logout.
    # Without polkit only root may run that command, even if lingering is already enabled.
    lingers = (
        subprocess.getoutput(f"loginctl show-user {shlex.quote(user)} --property Linger") == "Linger=yes"
    )
    if not (lingers or _succeeds(*linger) or _succeeds("sudo", "-n", *linger)):
        raise Refusal(f"this user may not keep services running; run there: sudo {shlex.join(linger)}")
    unit = Path.home() / ".config/systemd/user/cila@.service"
    unit.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text(request.unit)
    _run("systemd could not reload its units", "systemctl", "--user", "daemon-reload")


def _build(request: InstallRequest, release: Path) -> None:
    _say(f"Installing the {request.role} and what it needs...")
    wheel = release / request.wheel_name
    wheel.write_bytes(b64decode(request.wheel_base64))
    os.environ["TMPDIR"] = str(release)  # A Pi's /tmp may be in RAM, which torch would fill.
    _run("Python could not make an environment", sys.executable, "-m", "venv", str(release / "venv"))
    pip = str(release / "venv/bin/python"), "-m", "pip", "install", "--quiet", "--only-binary=:all:"
    if request.role == "gateway":
        _run(
            "pip could not get the CPU build of torch from TORCH_INDEX",
            *pip,
            "--no-deps",
            "--index-url",
            request.torch_index,
            request.torch,
        )
    extras = "[gateway]" if request.role == "gateway" else ""
    _run("pip could not install Cila's dependencies", *pip, f"{wheel}{extras}")


def _train_one_step(release: Path) -> None:
    _say("Taking one step of training...")
    command = release / "venv/bin/python", "-P", "-m", "cila_edge.self_test"
    result = subprocess.run(command, stdout=subprocess.PIPE, errors="replace")
    if result.returncode:
        reason = (
            result.stdout.strip() or f"It ended with status {result.returncode}, and any output is above."
        )
        raise Refusal(f"it cannot train, so this release was not started. {reason}")


def _start_or_roll_back(request: InstallRequest, release: Path, previous: Path | None) -> None:
    _say("Starting it, and waiting for a heartbeat...")
    try:
        _switch(request.role, release)
        deadline = time.monotonic() + request.wait_s
        while not _has_heartbeat(request.role, release):
            if time.monotonic() > deadline:
                outcome = "the previous release is back" if previous else "the service was removed"
                logs = f"journalctl --user-unit cila@{request.role}"
                _say(subprocess.getoutput(f"{logs} --quiet --output cat --lines 5 2>/dev/null"))
                raise Refusal(
                    f"no heartbeat came in {request.wait_s:g} s, so {outcome}; see why there: {logs}"
                )
            time.sleep(1)
    except BaseException:
        _switch(request.role, previous)
        raise


def _switch(role: str, release: Path | None) -> None:
    home, unit = _home(role), f"cila@{role}.service"
    _run("systemd could not stop the service", "systemctl", "--user", "stop", unit)
    (home / "state/answered").unlink(missing_ok=True)  # The heartbeat must come from the new process.
    if release is None:
        _run("systemd could not remove the service", "systemctl", "--user", "disable", unit)
        (home / "current").unlink(missing_ok=True)
        return
    os.sync()  # The release must be whole on the card before anything points to it.
    (home / "next").unlink(missing_ok=True)
    (home / "next").symlink_to(release)
    (home / "next").replace(home / "current")
    _run("systemd could not start the service", "systemctl", "--user", "enable", "--now", unit)


def _has_heartbeat(role: str, release: Path) -> bool:
    """Whether the gateway has answered this device's heartbeat, or this gateway has reached its broker."""
    state = _home(role) / "state"
    if role == "device":
        heard = (state / "answered").exists()
    else:
        command = _cila(release), "fleet", "status", "--fleet", state, "--json"
        status = subprocess.run(command, capture_output=True)
        heard = status.returncode == 0 and json.loads(status.stdout)["gateway_running"]
    return heard and _succeeds("systemctl", "--user", "is-active", f"cila@{role}.service")


def enrol(name: str) -> dict[str, object]:
    """On a gateway's board: enrol a device, and hand its file back."""
    with tempfile.TemporaryDirectory() as folder:
        _fleet("enrol", name, "--out", f"{folder}/enrolment.json")
        return {"enrolment": Path(folder, "enrolment.json").read_text()}


def revoke(name: str) -> dict[str, object]:
    _fleet("revoke", name)
    return {}


def _fleet(*words: str) -> None:
    home = _home("gateway")
    if not (home / "current").exists():
        raise Refusal("it has no gateway for this user; install one with ROLE=gateway.")
    command = _cila(home / "current"), "fleet", *words, "--fleet", str(home / "state")
    if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise Refusal(result.stderr.strip().removeprefix("cila: "))


def _home(role: str) -> Path:
    return Path.home() / ".local/share/cila" / role


def _cila(release: Path) -> str:
    return str(release / "venv/bin/cila")


def _succeeds(*command: str) -> bool:
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True).returncode == 0


def _run(failure: str, *command: str) -> None:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if result.returncode:
        _say(result.stdout.strip())
        raise Refusal(f"{failure}; its output is above.")


def _say(text: str) -> None:
    with suppress(BrokenPipeError):  # If ssh is cut, the install still ends in one release or the other.
        print(text, file=sys.stderr, flush=True)

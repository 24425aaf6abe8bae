"""A real sshd on loopback, with keys, a configuration and a home folder of its own."""

import getpass
import os
import shlex
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import contextmanager
from pathlib import Path

import systemctl
from cila_device.deploy import Host
from cila_edge.brokers.addresses import spare_port
from waiting import wait_until

PYTHON = str(Path(sys.executable).resolve())


def program(folder, name, script):
    (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin" / name).chmod(0o755)


def offer_torch(index, version):
    """Add an empty build of torch to a package index on disk."""
    (index / "torch").mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(index / f"torch/torch-{version}-py3-none-any.whl", "w") as wheel:
        info = f"torch-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    links = (f'<a href="{wheel.name}"></a>' for wheel in index.glob("torch/*.whl"))
    (index / "torch/index.html").write_text("".join(links))


def python_that_first(folder, statement):
    """Make the board's Python run `statement` before what it is asked to."""
    code = f"import shutil, sys; {statement}; exec(sys.argv[2] if sys.argv[1] == '-c' else sys.stdin.read())"
    program(folder, "python3", f'exec {shlex.join([PYTHON, "-Ic", code])} "$@"')


@contextmanager
def quick_board(folder, **environment):
    """A board that borrows pip and every dependency from this environment, and so needs no network."""
    (folder / "packages").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "cila" not in entry.name:
            (folder / "packages" / entry.name).symlink_to(entry)
    offline = {"PIP_NO_INDEX": 1, "PIP_CONFIG_FILE": os.devnull, "PIP_COMPILE": 0}
    with linux_board(folder, PYTHONPATH=folder / "packages", **offline, **environment) as host:
        program(folder, "make-venv", f'exec {shlex.quote(PYTHON)} "$@" --without-pip')
        python_that_first(folder, "sys.executable = 'make-venv'")
        yield host


@contextmanager
def linux_board(folder, **environment):
    """Yields the Host. Its home is `folder / "home"`, and `folder / "bin"` leads its PATH."""
    for name in "home", "bin":
        (folder / name).mkdir()
    program(folder, "systemctl", f'exec {shlex.join([sys.executable, "-IS", systemctl.__file__])} "$@"')
    program(folder, "loginctl", 'test "$1" = enable-linger && touch "$HOME/lingers"')
    program(folder, "sudo", "exit 1")
    program(folder, "journalctl", 'tail -n 5 "$HOME/${2#cila@}.log"')
    for key in "host_key", "user_key":
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    port = spare_port()
    environment |= {"HOME": folder / "home", "PATH": f"{folder}/bin:/usr/bin:/bin"}
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/user_key.pub\nAuthenticationMethods publickey\nPermitUserRC no\n"
        f"SetEnv {' '.join(f'{name}={value}' for name, value in environment.items())}\n"
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}")
    (folder / "ssh_config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nBatchMode yes\nIdentityAgent none\n"
        f"IdentityFile {folder}/user_key\nUserKnownHostsFile {folder}/known_hosts\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(0o755, exist_ok=True)  # Debian leaves this to sshd's own unit.
    host = Host(f"{getpass.getuser()}@board", ("ssh", "-F", str(folder / "ssh_config")))
    log = folder / "sshd.log"
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", folder / "sshd_config", "-E", log]) as sshd:
        try:
            wait_until(lambda: log.exists() and "Server listening" in log.read_text())
            home = subprocess.check_output([*host.ssh, host.address, "printenv HOME"], text=True)
            assert home == f"{folder}/home\n", "an install would land in the real home folder"
            yield host
        finally:
            sshd.terminate()
            for pid_file in (folder / "home").glob("*.pid"):
                systemctl.stop(pid_file)

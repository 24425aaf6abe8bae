"""Installs over a real sshd. A script stands in for systemd, and the dependencies are borrowed."""

import io
import shlex
import shutil
import socket
import subprocess
import sys
import tomllib
import zipfile
from dataclasses import replace
from importlib import resources
from pathlib import Path

import pytest

from cila.errors import CilaError, InputError
from cila.head import Head
from cila.identity import Enrolment
from cila.link import Access
from cila_cli.main import main
from cila_device.deploy import Host, deploy
from cila_device.deploy.wheel import PACKAGES, cpu_torch, own_wheel
from cila_edge.brokers.addresses import spare_port
from cila_edge.fleet import Fleet
from linux_board import offer_torch, program, python_that_first, quick_board
from motions import segment, write_csv
from waiting import wait_until


@pytest.fixture
def board(tmp_path):
    # An index that offers a later `cila` must never be preferred to the code that was sent.
    (tmp_path / "index").mkdir()
    (tmp_path / "index/cila-99.0-py3-none-any.whl").write_text("installing this would fail")
    with quick_board(tmp_path, PIP_FIND_LINKS=tmp_path / "index") as host:
        yield host


def flash(host, *options):
    main(["flash", "--host", host.address, "--ssh", shlex.join(host.ssh), *map(str, options)])


@pytest.mark.timeout(900)
def test_a_gateway_and_a_device_are_installed_upgraded_and_put_back(board, tmp_path, snapshot, capsys):
    home = tmp_path / "home"
    gateway, device = home / ".local/share/cila/gateway", home / ".local/share/cila/device"
    listen = f"--args=--listen 127.0.0.1 --port {spare_port()}"
    flash(board, "--role", "gateway", listen, "--torch-index", (tmp_path / "index").as_uri())

    (tmp_path / "model.onnx").write_bytes(snapshot.data)
    header, *rows = write_csv(tmp_path / "wave.csv", segment("wave", 5)).read_text().splitlines()
    (tmp_path / "wave.csv").write_text("\n".join([f"{header},label", *(f"{row},wave" for row in rows)]))
    teaching = f"--args={tmp_path}/wave.csv --loop --speed 5 --model {tmp_path}/model.onnx"
    flash(board, "--gateway", board.address, "--name", "kitchen", teaching)
    assert (home / "lingers").exists() and (home / "device.enabled").exists()
    assert (device / "current/enrolment.json").stat().st_mode & 0o077 == 0
    identity = Enrolment.load(device / "current/enrolment.json")
    assert identity.device == "kitchen" and identity.broker.tls
    head = wait_until(lambda: next((device / "state").glob("*.head"), None))

    first = (device / "current").resolve()
    flash(board, f"--args=/dev/ttyUNPLUGGED --model {tmp_path}/model.onnx")
    second = (device / "current").resolve()
    assert "Upgraded the device" in capsys.readouterr().out
    assert second.exists() and not first.exists()

    stranger = replace(identity, secret=bytes(32))  # The broker lets it in, but the gateway never answers.
    with pytest.raises(CilaError, match=r"no heartbeat.*previous release is back"):
        deploy(board, enrolment=stranger, wait_s=3)
    assert list((device / "releases").iterdir()) == [second] == [(device / "current").resolve()]
    wait_until((device / "state/answered").exists)
    assert "wave" in Head.load(head, snapshot).labels
    assert [each.name for each in Fleet(gateway / "state").status().devices] == ["kitchen"]
    assert not (home / ".cache/Microsoft").exists(), "onnxruntime's telemetry ran"


def test_a_gateway_whose_torch_dies_of_an_illegal_instruction_is_not_started(board, tmp_path):
    (tmp_path / "packages/torch").unlink()
    (tmp_path / "packages/torch.py").write_text("import signal; signal.raise_signal(signal.SIGILL)")
    with pytest.raises(CilaError, match=r"cannot train.*an instruction that this processor lacks"):
        deploy(board, "gateway", torch_index=(tmp_path / "index").as_uri())
    assert not list((tmp_path / "home").glob("gateway.*"))
    assert not list((tmp_path / "home/.local/share/cila/gateway/releases").iterdir())


def test_a_gateway_never_falls_back_on_the_torch_that_brings_cuda(board, tmp_path):
    next(tmp_path.glob("packages/torch-*.dist-info")).unlink()
    offer_torch(tmp_path, cpu_torch().removeprefix("torch==").removesuffix("+cpu"))
    shutil.copytree(tmp_path / "torch", tmp_path / "index", dirs_exist_ok=True)
    with pytest.raises(CilaError, match="could not get the CPU build of torch"):
        deploy(board, "gateway", torch_index=tmp_path.as_uri())


class Registrar:
    def __init__(self, port):
        self.port, self.names = port, set()

    def enrol(self, name):
        self.names.add(name)
        return Enrolment(name, bytes(32), bytes(32), Access(("127.0.0.1",), self.port))

    def revoke(self, name):
        self.names.remove(name)


def test_a_first_install_that_never_answers_leaves_no_service_and_no_identity(board, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        fleet = Registrar(silent.getsockname()[1])
        with pytest.raises(CilaError, match=r"no heartbeat.*service was removed"):
            deploy(board, fleet=fleet, arguments=["/dev/ttyUNPLUGGED"], wait_s=1)
    assert not fleet.names
    assert not list((tmp_path / "home").glob("device.[ep]*"))
    assert not list((tmp_path / "home/.local/share/cila/device/releases").iterdir())


def installed_before(tmp_path, port):
    """The files of a device's running release, without its environment."""
    home = tmp_path / "home/.local/share/cila/device"
    (release := home / "releases/running").mkdir(parents=True)
    (release / "start").write_text(f"exec {release}/venv/bin/cila run\n")
    (release / "arguments.json").write_text('["-"]')
    Registrar(port).enrol("kitchen").save(release / "enrolment.json")
    (home / "current").symlink_to(release)
    return release


def test_an_install_removes_only_the_releases_that_installs_made(board, tmp_path):
    release = installed_before(tmp_path, spare_port())
    shutil.copytree(release, release.with_name("my-copy"))
    release.with_name("notes.txt").write_text("mine")
    (abandoned := release.with_name("abandoned")).mkdir()
    (abandoned / "start").write_text(f"exec {abandoned}/venv/bin/cila run\n")
    with pytest.raises(CilaError, match="cannot reach the broker"):
        deploy(board)
    assert {each.name for each in release.parent.iterdir()} == {"running", "my-copy", "notes.txt"}


@pytest.mark.parametrize("name", ["enrolment.json", "arguments.json"])
def test_a_lost_file_on_the_board_is_named_and_no_new_identity_made(board, tmp_path, name):
    file, fleet = installed_before(tmp_path, spare_port()) / name, Registrar(spare_port())
    for contents in b"\xff" * 512, bytes(512), b"":
        file.write_bytes(contents)
        with pytest.raises(CilaError, match=f"{name} is damaged"):
            deploy(board, fleet=fleet)
    file.unlink()
    with pytest.raises(CilaError, match=f"{name} is missing"):
        deploy(board, fleet=fleet)


@pytest.mark.parametrize(("lingers", "complaint"), [("no", "sudo loginctl"), ("yes", "make an environment")])
def test_without_polkit_it_is_enough_that_root_has_enabled_lingering(board, tmp_path, lingers, complaint):
    program(tmp_path, "loginctl", f'test "$1" = show-user && echo Linger={lingers}')
    program(tmp_path, "make-venv", "exit 1")  # The next step.
    with socket.create_server(("127.0.0.1", 0)) as broker, pytest.raises(CilaError, match=complaint):
        deploy(board, fleet=Registrar(broker.getsockname()[1]), arguments=["-"])


def test_a_broker_out_of_reach_is_found_before_installing(board, tmp_path):
    with pytest.raises(CilaError, match="cannot reach the broker"):
        deploy(board, fleet=Registrar(spare_port()), arguments=["-"])
    assert not (tmp_path / "home/.config").exists()


@pytest.mark.parametrize(
    ("flaw", "complaint"),
    [
        ("sys.version_info = 3, 9", "Python 3.11"),
        ("sys.maxsize = 2**31 - 1", "64-bit"),
        ("sys.modules['ensurepip'] = None", "apt install python3-venv"),
        ("disk = shutil.disk_usage('/'); shutil.disk_usage = lambda _: disk._replace(free=10**7)", "10 MB"),
        ("shutil.which = lambda _: None", "systemd"),
        ("pass", "no identity yet"),
    ],
)
def test_an_unfit_board_is_left_untouched(board, tmp_path, flaw, complaint):
    python_that_first(tmp_path, flaw)
    with pytest.raises(CilaError, match=complaint):
        deploy(board)
    assert not list((tmp_path / "home").iterdir())


def test_a_host_that_does_not_answer_or_is_no_host():
    with pytest.raises(CilaError, match="ssh failed"):
        deploy(Host(f"ssh://127.0.0.1:{spare_port()}", ("ssh", "-F", "none")))
    for address in "", "-V", "pi@shed now":
        with pytest.raises(InputError):
            Host(address)


def test_with_no_target_it_prints_help_and_a_stray_option_is_refused(capsys):
    main(["flash", "--role", "gateway"])
    assert "make flash HOST=" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="--name does not apply to a board"):
        main(["flash", "--board", "qemu-m4", "--name", "kitchen"])


def test_the_wheel_holds_every_package_and_its_data():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    listed = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {Path(folder).name for folder in listed} == set(PACKAGES)
    names = zipfile.ZipFile(io.BytesIO(own_wheel()[1])).namelist()
    assert "cila_device/deploy/cila@.service" in names
    assert not [name for name in names if name.endswith(".pyc") or "cila_bench" in name]


@pytest.mark.parametrize(
    "line", ["demo --stay", "bench", "bench sensors recordings --seeds 0", "bench --help"]
)
def test_without_the_benchmarks_their_commands_say_how_to_get_them(monkeypatch, line):
    monkeypatch.setitem(sys.modules, "cila_bench", None)
    with pytest.raises(SystemExit, match=r"pip install '\.\[bench\]'"):
        main(line.split())


def test_systemd_accepts_the_unit(tmp_path):
    start = tmp_path / ".local/share/cila/device/current/start"
    start.parent.mkdir(parents=True)
    start.touch(0o700)
    unit = tmp_path / "cila@device.service"
    unit.write_text(resources.files("cila_device.deploy").joinpath("cila@.service").read_text())
    environment = {"HOME": tmp_path, "XDG_RUNTIME_DIR": tmp_path}
    result = subprocess.run(
        ["systemd-analyze", "--user", "verify", unit], env=environment, capture_output=True
    )
    assert result.returncode == 0 and b"cila@" not in result.stderr, result.stderr

"""`cila flash` for a Pico, up to its drive. Random bytes stand in for the firmware."""

import errno
import getpass
import io
import math
import os
import struct

import numpy as np
import pytest

from cila.compatibility import channel_order
from cila.errors import InputError
from cila.identity import Enrolment
from cila.link import Access
from cila.signal import Signal
from cila_cli.main import main
from cila_device.board.imu import sensor_for
from cila_device.board.member.layout import MemberSettings
from cila_device.board.pico import chips, drive, flashing
from picos import FLASH_ADDRESS, uf2_blocks

CODE = np.random.default_rng(0).bytes(5000)
PASSWORD = " correct horse ü "


@pytest.fixture(autouse=True)
def computer(tmp_path, monkeypatch):
    """Its drives are folders, so that no real board is ever flashed."""
    (tmp_path / "firmware.bin").write_bytes(CODE)
    monkeypatch.setattr(flashing, "build", lambda _: tmp_path)
    monkeypatch.setattr(drive, "ROOT", tmp_path)
    monkeypatch.chdir(tmp_path)
    broker = Access(("192.168.1.2",), 1883, "wrist", "the broker's password")
    Enrolment("wrist", b"s" * 32, b"r" * 32, broker, board_key=b"k" * 65).save(tmp_path / "e")
    (tmp_path / "home.wifi").write_text(f"Café\r\n{PASSWORD}\r\n\r\n")
    (tmp_path / "home.wifi").chmod(0o600)


def flash(words):
    main(["flash", *words.split()])


def plug_in(tmp_path, place, board_id):
    (folder := tmp_path / place).mkdir(parents=True)
    (folder / "INFO_UF2.TXT").write_text(f"UF2 Bootloader v3.0\nModel: A board\nBoard-ID: {board_id}\n")
    return folder


def written_from(path, offset):
    pages = [block[2] for block in uf2_blocks(path.read_bytes()) if block[1] >= FLASH_ADDRESS + offset]
    return b"".join(pages)


def test_the_secrets_go_to_the_drive_and_nowhere_else(tmp_path, capsys):
    plug_in(tmp_path, "media/anna/CIRCUITPY", "SAMD21G18A-Feather-v0")
    board = plug_in(tmp_path, "run/media/anna/RPI-RP2", "RPI-RP2")
    flash("--board picow --enrolment e --wifi home.wifi")
    settings = MemberSettings.from_buffer_copy(written_from(board / "CILA.UF2", chips.SETTINGS_AT))
    assert (settings.wifi_name.decode(), settings.wifi_password.decode()) == ("Café", PASSWORD)
    assert settings.device == b"wrist"
    holders = {each.name for each in tmp_path.rglob("*") if each.is_file() and b"horse" in each.read_bytes()}
    assert holders == {"home.wifi", "CILA.UF2"}
    assert "horse" not in str(capsys.readouterr())


def test_the_password_is_asked_for_unseen_and_the_file_is_private(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", terminal := io.StringIO("Café\n"))
    with pytest.raises(SystemExit, match=r"no terminal.*--wifi FILE"):
        flash("--board picow --enrolment e --out a.uf2")
    terminal.isatty = lambda: True
    monkeypatch.setattr(getpass, "getpass", lambda _: PASSWORD)
    flash("--board picow --out a.uf2")
    (path := tmp_path / "a.uf2").chmod(0o644)
    flash("--board picow --enrolment e --out a.uf2")
    assert path.stat().st_mode & 0o777 == 0o600
    assert PASSWORD.encode() in written_from(path, chips.SETTINGS_AT)


@pytest.mark.parametrize(
    ("text", "mode", "message"),
    [
        (b"home\nhorse horse\n", 0o640, "chmod 600"),
        (b"home\nhorse\n", 0o600, "8 to 63 bytes"),
        (b"home\n" + b"horse" * 10**5, 0o600, "8 to 63 bytes"),
        (b"\nhorse horse", 0o600, "1 to 32 bytes"),
        (b"", 0o600, "1 to 32 bytes"),
        (b"a\nb\nhorse horse", 0o600, "first line"),
        ("home\nhorse horse".encode("utf-16"), 0o600, "UTF-8"),
        (b"home\nhorse\0horse", 0o600, "zero byte"),
    ],
    ids=range(8),
)
def test_a_bad_wifi_file_is_refused_without_being_shown(tmp_path, text, mode, message):
    (tmp_path / "home.wifi").write_bytes(text)
    (tmp_path / "home.wifi").chmod(mode)
    with pytest.raises(SystemExit, match=message) as refusal:
        flash("--board picow --enrolment e --wifi home.wifi --out a.uf2")
    assert "horse" not in str(refusal.value)
    assert not (tmp_path / "a.uf2").exists()


def test_no_board_two_boards_and_the_wrong_chip_are_each_named(tmp_path):
    with pytest.raises(SystemExit, match="No Pico 2 W was found; hold its BOOTSEL"):
        flash("--board pico2w")
    first = plug_in(tmp_path, "media/anna/RPI-RP2", "RPI-RP2")
    with pytest.raises(SystemExit, match="chip of a Pico W, not a Pico 2 W; give --board picow"):
        flash("--board pico2w")
    second = plug_in(tmp_path, "Volumes/RP2350", "RP2350")
    with pytest.raises(SystemExit, match=r"There are 2 Picos.*--drive"):
        flash("--board pico2w")
    with pytest.raises(SystemExit, match="No Pico 2 W was found at media"):
        flash("--board pico2w --drive media")
    flash(f"--board pico2w --drive {second}")
    assert [len(list(each.iterdir())) for each in (first, second)] == [1, 2]


def test_a_drive_may_go_away_at_the_end_of_the_copy_but_not_before(tmp_path, monkeypatch, caplog):
    def gone(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", gone)
    board = plug_in(tmp_path, "media/RP2350", "RP2350")
    flash("--board pico2w")
    assert "went away" in caplog.text
    (board / "CILA.UF2").unlink()
    (board / "CILA.UF2").mkdir()
    with pytest.raises(SystemExit, match=r"The copy to .* failed"):
        flash("--board pico2w")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--board pico", "choose one of picow, pico2w, qemu-m4"),
        ("--board picow --out e", "e is not a UF2 file"),
        ("--board picow --out .", "is not a UF2 file"),
        ("--board picow --wifi home.wifi", "runs alone"),
        ("--board picow --port /dev/ttyACM0", "--port does not apply to a Pico"),
        ("--board qemu-m4 --out a.uf2", "--out does not apply"),
        ("--board picow --enrolment e --model m --head h", "would replace the head"),
    ],
)
def test_options_that_cannot_work_are_refused(words, message):
    with pytest.raises(SystemExit, match=message):
        flash(words)


def test_an_unfit_enrolment_is_refused_before_a_board_is_looked_for(tmp_path):
    broker = Access(("127.0.0.1",), 1883, "wrist", "the broker's password")
    Enrolment("wrist", b"s" * 32, b"r" * 32, broker, board_key=b"k" * 65).save(tmp_path / "local")
    with pytest.raises(SystemExit, match="cannot reach the broker"):
        flash("--board picow --enrolment local")


def signal(channels, units="", shown="", rate_hz=50):
    channels = tuple(channels.split())
    return Signal(channels, tuple(units.split()) or ("",) * len(channels), rate_hz, 128, tuple(shown.split()))


@pytest.mark.parametrize(
    ("model", "axes", "scales"),
    [
        (signal("accX accY accZ", "m/s2 m/s2 m/s2"), [0, 1, 2], [9.80665, 1]),
        (signal("z y x", shown="mg mg mg"), [2, 1, 0], [1000, 1]),
        (signal("ch1 ch2 ch3", shown="g g g"), [0, 1, 2], [1, 1]),
        (signal("gyro_x gyro_y gyro_z", "dps dps dps"), [3, 4, 5], [1, 1]),
        (
            signal("gyrX gyrY gyrZ total_acc_x total_acc_y total_acc_z", "rad/s rad/s rad/s g g g"),
            [3, 4, 5, 0, 1, 2],
            [1, math.pi / 180],
        ),
    ],
)
def test_the_sensor_takes_the_models_names_and_units(model, axes, scales):
    sensor, found = sensor_for(model)
    assert (channel_order(sensor, model), found) == (axes, scales)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (signal("ax ay az"), r"scale its accelerometer.*--units"),
        (signal("ax ay az", "counts counts counts"), "scale its accelerometer"),
        (signal("ax ay az gx gy gz", shown="g g g ? ? ?"), "scale its gyroscope"),
        (signal("ax ay az mx my mz", "g g g uT uT uT"), "needs the channels"),
        (signal("linear_acc_x linear_acc_y linear_acc_z", "g g g"), "needs the channels"),
        (signal("ax ay az accX accY accZ", "g g g g g g"), "needs the channels"),
        (signal("sound"), "needs the channels"),
        (signal("ax ay az", "g g g", rate_hz=400), "samples at 1 to 200 Hz"),
    ],
)
def test_a_model_that_the_sensor_cannot_feed_is_refused(tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        flashing.flash_pico(chips.PICOS["picow"], model=flashing.ModelForPico(b"", model), out=tmp_path / "a")


def test_the_largest_model_ends_before_what_the_board_has_stored(tmp_path):
    model = flashing.ModelForPico(bytes(chips.SLOT_BYTES - 16), signal("x y z", "mg mg mg"))
    flashing.flash_pico(chips.PICOS["picow"], model=model, out=(path := tmp_path / "a.uf2"))
    assert struct.unpack_from("<2f", written_from(path, chips.MODEL_AT), 4096) == (1000, 1)
    assert not written_from(path, chips.STORE_AT)
    with pytest.raises(InputError, match="has room for"):
        flashing.flash_pico(chips.PICOS["picow"], model=model._replace(image=model.image + b"x"), out=path)

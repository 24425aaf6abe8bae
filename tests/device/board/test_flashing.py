"""`cila flash` for a board."""

import subprocess

import pytest
from pyocd.core.helpers import ConnectHelper
from pyocd.target import TARGET
from serial.tools.list_ports_common import ListPortInfo

from cila.errors import CilaError, InputError
from cila_cli.main import main
from cila_device.board.flashing import _find_port, flash
from cila_device.board.ports import PORTS, build


def test_flashing_the_emulator_checks_a_known_window(capsys):
    main(["flash", "--board", "qemu-m4"])
    assert "gets the known window right" in capsys.readouterr().out


def test_what_is_missing_is_named_with_its_remedy(monkeypatch):
    with pytest.raises(InputError, match="choose qemu-m4 or nrf52840dk"):
        flash("uno")
    # So that no real board is ever flashed.
    monkeypatch.setattr(ConnectHelper, "get_all_connected_probes", lambda blocking: [])
    with pytest.raises(CilaError, match="pyocd list"):
        flash("nrf52840dk")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(CilaError, match="sudo apt install gcc-arm-none-eabi"):
        flash("qemu-m4")


def test_the_uart_is_the_first_port_of_the_kits_debugger(monkeypatch):
    ports = [ListPortInfo(f"ttyACM{number}") for number in (10, 9, 0)]
    ports[0].vid = ports[1].vid = 0x1366
    monkeypatch.setattr("cila_device.board.flashing.comports", lambda: ports)
    assert _find_port(PORTS["nrf52840dk"]) == "ttyACM9"


def test_the_nrf52840_build_is_clean_heap_free_and_fits_its_chip(tmp_path):
    firmware = build(PORTS["nrf52840dk"], tmp_path / "cila.elf", flags=["-Werror"])
    listing = subprocess.check_output(["arm-none-eabi-nm", firmware.elf], text=True).splitlines()
    symbols = {name: int(address, 16) for address, _, name in map(str.split, listing)}
    assert not {"malloc", "_malloc_r", "_sbrk"} & symbols.keys()
    chip = TARGET[firmware.port.target].MEMORY_MAP
    assert chip.get_region_for_address(symbols["memory_end"] - 1).is_ram
    assert symbols["vectors"] == chip.get_boot_memory().start
    assert firmware.flash_bytes <= symbols["store_start"]

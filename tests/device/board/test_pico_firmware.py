"""Both Picos' firmware, built against the real SDK. The Pico W's also runs, in an emulator."""

import re
import struct
import subprocess
from functools import cache

import numpy as np
import pytest

import tones
from cila.head import Head
from cila.signal import Signal
from cila.snapshot import Snapshot
from cila_cli.main import main
from cila_device.board.pico import chips
from cila_export.image import build_image
from imus import Lsm6ds
from picos import FLASH_ADDRESS, FLASH_BYTES, Pico, uf2_blocks

pytestmark = pytest.mark.timeout(600)
each_board = pytest.mark.parametrize("board", chips.PICOS)
build = cache(chips.build)


@pytest.fixture(autouse=True)
def build_once(monkeypatch):
    monkeypatch.setattr("cila_device.board.pico.flashing.build", build)


def uf2(tmp_path, board, *options):
    main(["flash", "--board", board, "--out", str(path := tmp_path / "cila.uf2"), *map(str, options)])
    return path.read_bytes()


def binutils(program, board, *options):
    elf = build(chips.PICOS[board]) / "firmware.elf"
    return subprocess.check_output([f"arm-none-eabi-{program}", *options, elf], text=True)


def symbols(board):
    return {name: int(at, 16) for at, name in re.findall(r"(?m)^(\w+) . (\S+)", binutils("nm", board))}


def boot_rom_crc(data):
    """CRC-32/MPEG-2."""
    crc = 0xFFFFFFFF
    for bit in np.unpackbits(np.frombuffer(data, np.uint8)).tolist():
        crc = (crc << 1 & 0xFFFFFFFF) ^ (0x04C11DB7 * (crc >> 31 ^ bit))
    return crc


@pytest.mark.parametrize(("board", "family"), [("picow", 0xE48BFF56), ("pico2w", 0xE48BFF59)])
def test_the_file_writes_whole_sectors_of_code_and_settings_and_no_others(tmp_path, board, family):
    blocks = uf2_blocks(uf2(tmp_path, board))
    if board == "pico2w":
        assert blocks.pop(0) == (0xA000, 0x10FFFF00, b"\xef" * 256, 0, 2, 0xE48BFF57)
    flags, addresses, pages, numbers, counts, families = zip(*blocks, strict=True)
    assert ({*flags}, {*counts}, {*families}) == ({0x2000}, {len(blocks)}, {family})
    assert numbers == tuple(range(len(blocks)))
    sectors = [*range(FLASH_ADDRESS, symbols(board)["__flash_binary_end"], 4096), 0x100BE000]
    assert addresses == tuple(sector + at for sector in sectors for at in range(0, 4096, 256))
    assert b"".join(pages).startswith((build(chips.PICOS[board]) / "firmware.bin").read_bytes())


@pytest.mark.parametrize(("board", "megabytes", "end"), [("picow", 2, 0x1FF000), ("pico2w", 4, 0x230000)])
def test_what_a_board_stores_stays_in_its_place(board, megabytes, end):
    assert (chips.MODEL_AT, chips.STORE_AT, chips.SLOT_BYTES) == (0xBF000, 0xE0000, 0x20000)
    records_at = chips.STORE_AT + 2 * chips.SLOT_BYTES + chips.LESSON_BYTES
    assert (records_at, records_at + chips.PICOS[board].record_bytes) == (0x1D0000, end)
    assert end <= megabytes * 2**20 - 4096


def test_an_rp2040s_boot_rom_would_start_it():
    code = (build(chips.PICOS["picow"]) / "firmware.bin").read_bytes()
    assert struct.unpack_from("<2I", code, 252) == (boot_rom_crc(code[:252]), 0x20042000)


def test_an_rp2350s_boot_rom_would_start_it():
    """It needs a loop of blocks, from the first 4 kB, that describes a secure Arm program for this chip."""
    code = (build(chips.PICOS["pico2w"]) / "firmware.bin").read_bytes()
    first = at = code.index(struct.pack("<I", 0xFFFFDED3), 0, 4096)
    assert struct.unpack_from("<BBH", code, at + 4) == (0x42, 1, 0x1021)
    for _ in range(2):
        assert struct.unpack_from("<I", code, at) == (0xFFFFDED3,)
        at += struct.unpack_from("<i", code, code.index(struct.pack("<I", 0xAB123579), at) - 4)[0]
    assert at == first
    assert struct.unpack_from("<I", code) == (0x20082000,)


@each_board
def test_the_sensors_interrupt_never_leaves_the_ram(board):
    """Calls into the flash go through veneers, and data there is named by a word beside the code."""
    listing = binutils("objdump", board, "--disassemble", "--section=.data")
    bodies = dict(re.findall(r"(?ms)^2\w+ <(\S+)>:\n(.*?)\n\n", listing))
    reached = ["on_alarm"]
    for name in reached:
        assert not re.search(
            r"\.word\t0x1[0-3]\w{6}|\tblx\t|\tmovt\t.*0x1[0-3]\w\w\b|_veneer", bodies[name]
        ), name
        reached += {*re.findall(r"\tb\S*\t\w+ <([^+>]+)", bodies[name])} - {*reached}
    assert "cila_sampler_add" in reached


@each_board
def test_the_ram_holds_the_model_a_trial_and_recent_signal(board):
    found, pico = symbols(board), chips.PICOS[board]
    assert found["__HeapLimit"] - found["end"] - 2048 >= pico.model_bytes + pico.trial_bytes + 24_000
    assert found["__scratch_x_end__"] == found["__HeapLimit"], "the stack needs both scratch banks"


class Machine:
    """Hums as `tones` does, in g, with its axes in the reverse of the model's order."""

    SIGNAL = Signal(("accZ", "accY", "accX"), ("m/s²",) * 3, 50.0, 32)

    def __init__(self, state):
        self.switch(state)

    def switch(self, state):
        self.samples = tones.segment(state, 30, seed=5, signal=self.SIGNAL).samples[:, ::-1] / 9.80665

    def __call__(self, now_s):
        sample, between = divmod(now_s * 50, 1)
        pair = self.samples.take([int(sample), int(sample) + 1], axis=0, mode="wrap")
        return [*((1 - between) * pair[0] + between * pair[1]), 0, 0, 0]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    tones.snapshot(signal=Machine.SIGNAL).save(path := tmp_path_factory.mktemp("pico") / "model.onnx")
    return path


def test_a_head_is_built_into_the_flashed_model(tmp_path, model):
    (head := Head(Snapshot.load(model))).teach(tones.windows("fault", 2, signal=Machine.SIGNAL), "rattle")
    head.save(path := tmp_path / "my.head")
    blocks = uf2_blocks(uf2(tmp_path, "picow", "--model", model, "--head", path))
    assert build_image(head.snapshot, head) in b"".join(block[2] for block in blocks)


def test_a_pico_w_alone_learns_misses_no_reading_and_keeps_all_when_flashed_again(tmp_path, model):
    machine = Machine("slow")
    no_alerts = "--sensitivity", 0.001  # The LED needs the radio, which takes long to start in the emulator.
    foreign = np.random.default_rng(0).integers(256, size=FLASH_BYTES, dtype=np.uint8)
    pico = Pico(uf2(tmp_path, "picow", "--model", model, *no_alerts), machine, flash=foreign)
    pico.run(15, until="State: slow")
    machine.switch("fault")
    pico.run(2)
    pico.type("AT")
    pico.type("teach 2 rattle")
    pico.run(15, until="State: rattle")
    assert pico.printed.count("Learned.") == 1
    assert sum(erased_s > pico.reading_times_s[0] for erased_s in pico.erases_s) >= 3
    assert np.abs(np.diff(pico.reading_times_s) - 1 / 800).max() < 0.0002

    pico = Pico(uf2(tmp_path, "picow", *no_alerts), machine, flash=pico.flash, kind=Lsm6ds)
    pico.run(5, until="State: rattle")
    pico.imu.is_plugged_in = False
    pico.run(2, until="No MPU-6050 or LSM6DS answers")
    machine.switch("slow")
    pico.imu.power_on()
    pico.imu.is_plugged_in = True
    pico.run(8, until="State: slow")

"""The core on an emulated RV32IMC, the ESP32-C3's processor, which has no FPU and no DSP extension."""

import gzip
import subprocess
from contextlib import ExitStack
from ctypes import sizeof
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace

import numpy as np
import pytest

import motions
import spotters
import tones
from boards import FILES, assert_agrees, compile_core
from cila.head import Head
from cila.kinds import event_hop
from cila.microcontroller import Image, Seal
from cila.signal import Segment
from cila_bench.board.spotting import spotted_on_board, spotted_on_linux
from cila_device.board import Board
from cila_device.board.link import SerialLink
from cila_export.image import build_image

SAMPLES = Path(__file__).parents[2] / "samples"
FLAGS = "-march=rv32imc", "-mabi=ilp32", "-Os", "--specs=picolibc.specs", "-nostartfiles"
QEMU = "qemu-riscv32-static", "-cpu", "rv32,a=false,f=false,d=false"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("rv32") / "rv32.elf"
    return compile_core(output, "rv32.c", *FLAGS, "-T", FILES / "rv32.ld", compiler="riscv64-unknown-elf-gcc")


@pytest.fixture
def boot(program):
    def boot(flash=bytes(80 * 4096), slot_pages=24):
        qemu = stack.enter_context(subprocess.Popen([*QEMU, program], stdin=PIPE, stdout=PIPE))

        def write(data):
            qemu.stdin.write(data)
            qemu.stdin.flush()

        def read():
            return qemu.stdout.read1() or pytest.fail(f"The program ended with {qemu.wait()}.")

        write(bytes([slot_pages]) + flash)
        return Board(SerialLink(SimpleNamespace(read=read, write=write), "RV32", resend_s=60, patience_s=60))

    with ExitStack() as stack:
        yield boot


def test_activities_are_classified_and_learned_as_in_python(boot, snapshot, image, mixed):
    (board := boot()).install(snapshot, image)
    assert_agrees(board, head := Head(snapshot), mixed)
    for learner in board, head:
        learner.teach(motions.windows("spin", 3), "spin", 1)
        learner.teach(motions.windows("walk", 2), "walk", 2)
    assert_agrees(board, head, mixed)
    board.forget(1)
    assert_agrees(board, head.without(1), mixed)


def test_a_normal_gives_pythons_anomalies(boot, small_snapshot, small_image):
    (board := boot()).install(small_snapshot, small_image)
    for learner in board, (head := Head(small_snapshot)):
        learner.learn_normal(tones.windows("between", 8))
    assert_agrees(board, head, tones.windows("slow fast between fault", 2, seed=7))


@pytest.mark.parametrize(
    ("model", "labels"), [("gesture_snapshot", ["lift", "left"]), ("keyword_snapshot", ["fall", "rise"])]
)
def test_takes_are_spotted_as_in_python(request, boot, model, labels):
    snapshot = request.getfixturevalue(model)
    signal = snapshot.metadata.signal
    windows = Segment(spotters.stream(labels, signal)[0], None).windows(signal.window, event_hop(signal))
    (board := boot()).keep(build_image(snapshot))
    events = spotted_on_board(board, windows)[0]
    assert events == spotted_on_linux(Head(snapshot), windows)
    assert list(events.values()) == labels


def test_flash_written_by_another_processor_boots(boot):
    flash = gzip.decompress((SAMPLES / "board-1.flash.gz").read_bytes())
    board, stored = boot(flash, slot_pages=16), Image.from_buffer_copy(flash, sizeof(Seal))
    assert board.report().image == stored.checksum
    board.keep(flash[sizeof(Seal) :][: stored.bytes])  # It already runs, so nothing is sent.
    window = np.sin(0.6 * np.arange(96, dtype=np.float32).reshape(32, 3)).T
    assert (board.report().lessons, board.predict(window[None])[0][0].label) == (2, "taught")

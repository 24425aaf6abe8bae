"""The real firmware in QEMU."""

import csv
import json
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

import motions
import tones
from boards import FILES, assert_agrees
from cila.errors import InputError
from cila.head import NORMAL_CENTRES, Head
from cila.signal import Segment, Signal
from cila_bench.board import measure_board, side_by_side
from cila_bench.board.network import PLAIN, Networks, reference_network
from cila_cli.main import main
from cila_device.board import Board
from cila_device.board.emulator import Emulator
from cila_device.board.flashing import CHECK_IMAGE, BoardSettings
from cila_device.board.ports import PORTS, STACK_BYTES, Port, build
from cila_edge.fleet import Fleet
from cila_export.convolution import Convolution
from cila_export.image import build_image
from cila_export.packing import pack
from cila_export.state import State
from cila_train.settings import Settings
from waiting import wait_until

CILA = [sys.executable, "-m", "cila_cli"]
LED_REGISTER = 0x4002_8000
MICROBIT = Port(
    (str(FILES / "microbit.c"), "nrf.c"), str(FILES / "microbit.ld"), "microbit", cpu=("-mcpu=cortex-m0",)
)


def obvious(layer, inputs):
    """A convolution of (steps, channels), in 64 bits."""
    padded = np.pad(inputs.astype(np.int64) - layer.input_zero, (layer.padding, (0, 0)))
    seen = np.lib.stride_tricks.sliding_window_view(padded, layer.weight.shape[2], axis=0)[:: layer.stride]
    sums = np.einsum("tik,oik->to", seen, layer.weight) + layer.bias
    return np.rint(sums.astype(np.float32) * layer.weight_scale).clip(0, 255).astype(np.uint8)


def cases(random):
    """Odd shapes. Every third has the extreme weights and inputs, and the largest sums that are allowed."""
    for number in range(45):
        inputs, outputs, kernel, steps = (int(random.integers(1, most)) for most in (52, 5, 6, 12))
        weights = random.integers(-127, 128, (4 * outputs, inputs, kernel), np.int8)
        values, scale = random.integers(0, 256, (steps, inputs), np.uint8), random.choice([0.5, 2e-3, 1e9])
        if number % 3 == 0:
            weights = np.tile(random.choice(np.int8([-127, 127]), (4 * outputs, 1, 1)), (1, 51, 5))
            values, scale = np.full((steps, 51), 255, np.uint8), 2e-5
        bias = random.integers(-(2**16), 2**16, 4 * outputs, np.int32)
        scales, zero = np.full(4 * outputs, scale, np.float32), 128 * (number % 2)
        yield Convolution(weights, bias, scales, input_zero=zero, stride=1 + number % 4 // 2), values


@pytest.mark.parametrize("flags", [(), PLAIN], ids=["tuned", "plain"])
def test_kernels_are_exact(tmp_path, flags):
    random = np.random.default_rng(0)
    with Networks(PORTS["qemu-m4"], tmp_path, flags) as networks:
        for layer, inputs in cases(random):
            np.testing.assert_array_equal(
                networks.run([(layer, len(inputs))], inputs)[0], obvious(layer, inputs)
            )
        *layers, dense = reference_network(random)
        flow = inputs = random.integers(0, 256, (128, 6), np.uint8)
        for layer, _ in layers:
            flow = obvious(layer, flow)
        expected = obvious(dense[0], np.floor(flow.mean(0, keepdims=True) + 0.5))
        np.testing.assert_array_equal(networks.run([*layers, dense], inputs)[0], expected)
    assert sum(layer.weight.size * layer.steps_out(steps) for layer, steps in [*layers, dense]) == 311_296


def test_instructions_are_counted_past_the_24_bits_of_systick(tmp_path):
    weights, bias, scale = np.ones((32, 32, 5), np.int8), np.zeros(32, np.int32), np.ones(32, np.float32)
    layer = Convolution(weights, bias, scale, stride=1), 16
    with Networks(PORTS["qemu-m4"], tmp_path, PLAIN) as networks:
        one, many = (networks.run([layer] * count, np.ones((16, 32), np.uint8))[1] for count in (1, 50))
    assert many > 2**24 and many == pytest.approx(50 * one, rel=0.01)


def test_sums_too_large_for_the_tuned_kernel_are_refused():
    layer = Convolution(np.full((4, 52, 5), 127, np.int8), np.zeros(4, np.int32), np.ones(4))
    with pytest.raises(InputError, match="cannot run"):
        pack(layer, 8)


def test_the_figures_are_within_their_limits(capsys):
    main(["bench", "device", "--board", "qemu-m4", "--json"])
    figures = json.loads(capsys.readouterr().out)
    assert figures["classes"] == 20
    assert 311_296 / 2 < figures["reference_network_instructions"] <= 325_000
    assert figures["cmsis_nn_reference_network_instructions"] >= 2 * figures["reference_network_instructions"]
    assert 311_296 / 2 < figures["window_instructions"] <= 550_000
    parts = [figures[f"update_{part}_instructions"] for part in ("embedding", "head_step", "storing")]
    assert 311_296 / 2 < parts[0] < figures["window_instructions"] and 1000 < parts[1] <= 20_000
    assert figures["update_instructions"] == pytest.approx(sum(parts), rel=0.02)
    assert figures["estimated_update_ms"] > 85  # A page's erase.
    assert figures["window_instructions"] < figures["window_instructions_with_normal"] <= 575_000
    assert figures["ram_bytes"] <= 12_288
    assert figures["flash_bytes"] <= 65_536
    for key in "stack_used_bytes", "stack_used_bytes_with_normal":
        assert 200 < figures[key] < STACK_BYTES - 132  # Room for an interrupt.

    assert figures["gesture_window_instructions"] <= 400_000
    assert figures["small_gesture_ram_bytes"] < figures["gesture_ram_bytes"] < 6_400
    assert figures["small_gesture_flash_bytes"] < 42_500
    assert figures["gesture_code_bytes"] <= 16_384
    assert [figures[f"gesture_events_{each}"] for each in ("on_linux", "on_board", "agree")] == [4, 4, 4]
    assert side_by_side(figures)[3][1:3] == [f"{figures['gesture_ram_bytes']:,}", "6,400"]


def test_a_folder_that_is_not_cmsis_nn_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CMSIS_NN_PATH", str(tmp_path))
    with pytest.raises(InputError, match="correct CMSIS_NN_PATH"):
        measure_board("qemu-m4")


@pytest.mark.parametrize("channels", ["a", "xyz"])
def test_vibration_in_long_windows(tmp_path, host, capsys, channels):
    signal = Signal(tuple(channels), ("",) * len(channels), 12_000.0, 2048)
    (snapshot := tones.snapshot(signal=signal)).save(model := tmp_path / "model.onnx")
    main(["flash", "--board", "qemu-m4", "--model", str(model), "--settle", "60"])
    assert "to be learned from the next 352 windows" in capsys.readouterr().out
    probes, image = tones.windows("slow between", 1, 7, signal), build_image(snapshot)
    with Emulator(build(PORTS["qemu-m4"], tmp_path / "cila.elf")) as emulator:
        for board in Board(emulator.link), host.boot(memory_bytes=2**17, centres=4):
            head = Head(snapshot)
            board.install(snapshot, image)
            assert_agrees(board, head, probes)
            for learner in board, head:
                learner.learn_normal(tones.windows("between", 2, signal=signal))
            assert_agrees(board, head, probes)
        assert Board(emulator.link).report().normal_room == NORMAL_CENTRES


def test_eight_classes_with_centres_and_a_full_normal_are_within_the_limit(tmp_path):
    signal = Signal(("ax", "ay", "az", "gx", "gy", "gz"), ("",) * 6, 50.0, 128)
    random, time = np.random.default_rng(0), np.arange(24 * 128)[:, None] + np.arange(6)
    hums = [
        Segment(np.float32(random.normal(np.sin(time * (0.1 + 0.17 * i)), 0.1)), str(i)) for i in range(8)
    ]
    snapshot = State.new(signal, Settings(steps=2, prototype_views=100)).learned(hums)[0].snapshot
    assert snapshot.metadata.has_centres
    noise, counts = random.standard_normal((NORMAL_CENTRES, 6, 128), np.float32), []
    with Emulator(build(PORTS["qemu-m4"], tmp_path / "cila.elf")) as emulator:
        head = Head(snapshot)
        for index, window in enumerate(noise):
            head.learn_normal(window[None])
            head.teach(window[None], str(index % 8))
        (board := Board(emulator.link)).keep(build_image(snapshot, head))
        for window in noise[0], *(each.samples[:128].T for each in hums):
            assert_agrees(board, head, window[None])
            counts.append(board.cycles)
        assert board.report().normal_centres == NORMAL_CENTRES
    assert 311_296 < max(counts) <= 575_000


def test_an_alert_lights_the_led_of_a_board_that_has_settled(tmp_path, small_image):
    firmware = build(PORTS["qemu-m4"], tmp_path / "cila.elf", flags=BoardSettings(settle_s=1.15).flags)
    with Emulator(firmware) as emulator:
        (board := Board(emulator.link)).keep(small_image)
        lit = []
        for state, count in ("slow", 12), ("fast", 3), ("slow", 12):
            board.predict(tones.windows(state, count))
            lit.append(emulator.read(LED_REGISTER, 4)[0])
        assert lit == [0, 1, 0]
        assert emulator.stack_used_bytes() < STACK_BYTES - 132


def test_a_board_joins_a_fleet_and_remembers_its_lessons(tmp_path, state_folder):
    fleet, output = Fleet(tmp_path / "fleet"), tmp_path / "out.csv"
    fleet.enrol("board", tmp_path / "board.json")
    (tmp_path / "run.toml").write_text("heartbeat_s = 0.2\n")
    spin = motions.write_csv(tmp_path / "spin.csv", motions.segment("spin", 3))
    run = "run", spin, "--board", "qemu-m4", "--enrolment", tmp_path / "board.json"

    with ExitStack() as stack:
        file = stack.enter_context(output.open("w"))
        for words in (
            ("gateway", "--fleet", fleet.folder, "--state", state_folder),
            (*run, "--loop", "--speed", 2, "--config", tmp_path / "run.toml"),
        ):
            process = stack.enter_context(subprocess.Popen([*CILA, *map(str, words)], stdout=file))
            stack.callback(process.terminate)
        wait_until(lambda: ",unknown," in output.read_text() and fleet.status().devices[0].unknowns, 200)
        unknown = fleet.status().devices[0].unknowns[0]
        assert fleet.wait(fleet.label("board", "spin", unknown).command, 100).windows
        wait_until(lambda: ",spin,spin," in output.read_text(), 100)

    (tmp_path / "run.toml").write_text("linger_s = 0.1\n")
    printed = subprocess.check_output([*CILA, *map(str, run), "--config", tmp_path / "run.toml"], text=True)
    assert {row["label"] for row in csv.DictReader(printed.splitlines())} == {"spin"}
    kept = {path.name for path in (tmp_path / "board.state").iterdir()}
    assert kept == {"answered", "qemu-m4.flash", "runner.sqlite"}  # No head: the lessons are in the flash.


def test_the_nrf_drivers_on_a_microbit(tmp_path):
    windows = np.random.default_rng(0).random((2, 3, 32), np.float32)
    with Emulator(build(MICROBIT, tmp_path / "microbit.elf")) as emulator:
        board = Board(emulator.link)
        board.keep(CHECK_IMAGE.read_bytes())
        board.teach(windows[:1], "mine", 1)
        board.teach(windows[1:], "gone", 2)
        board.forget(2)
        emulator.reset()
        assert Board(board.link).report().lessons == 1
        assert board.predict(windows[:1])[0][0].label == "mine"
        assert emulator.stack_used_bytes() < STACK_BYTES

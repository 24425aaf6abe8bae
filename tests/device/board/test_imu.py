"""The sensors' driver and the sampler, built for this machine, against the chips' registers."""

import ctypes
import subprocess
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_float, c_uint8, c_uint32, c_void_p

import numpy as np
import pytest

from boards import FILES
from cila_device.board.ports import FIRMWARE
from imus import Lsm6ds, Mpu6050

POSE = [0.25, -0.5, 7.5, 1900, -30, 4]
each_chip = pytest.mark.parametrize("kind", [Mpu6050, Lsm6ds])


class I2c(ctypes.Structure):
    _fields_ = (
        ("read", CFUNCTYPE(c_bool, c_void_p, c_uint8, c_uint8, POINTER(c_uint8))),
        ("write", CFUNCTYPE(c_bool, c_void_p, c_uint8, c_uint8, c_uint8)),
        ("wait_ms", CFUNCTYPE(None, c_void_p, c_uint32)),
        ("context", c_void_p),
    )


class Bench:
    """Does what a port does: its timer reads the chip, and its main loop takes the samples."""

    def __init__(self, library, kind, motion=lambda _: POSE, rate_hz=50, **chip):
        self.library, self.now_s = library, 0.0
        self.chip = kind(lambda: self.now_s, motion, **chip)
        self.sampler = byref(c_uint8.in_dll(library, "sampler"))
        self.address, self.reading_at = c_uint8(), c_uint8()
        self.reading_hz = library.cila_sampler_set_rate(self.sampler, c_float(rate_hz))

    def start(self):
        def read(_, address, at, value):
            if answers := self.chip.answers(address):
                value[0] = self.chip.read(at, 1)[0]
            return answers

        def write(_, address, at, value):
            if answers := self.chip.answers(address):
                self.chip.write(at, value)
            return answers

        def wait_ms(_, ms):
            self.now_s += ms / 1000

        bus = I2c(
            *(kind(call) for (_, kind), call in zip(I2c._fields_, [read, write, wait_ms], strict=False))
        )
        return self.library.start(byref(bus), byref(self.address), byref(self.reading_at))

    def run(self, seconds):
        """Whether the last reading was good."""
        for _ in range(round(seconds * self.reading_hz)):
            answers = self.chip.answers(self.address.value)
            reading = self.chip.read(self.reading_at.value, 14) if answers else None
            is_good = self.library.cila_sampler_add(self.sampler, reading)
            self.now_s += 1 / self.reading_hz
        return is_good

    def take(self, most=10**6):
        """Samples, and how many were lost before each."""
        samples, losses, sample, lost = [], [], (c_float * 6)(), c_uint32()
        while len(samples) < most and self.library.cila_sampler_take(self.sampler, sample, byref(lost)):
            samples.append(list(sample))
            losses.append(lost.value)
        return np.array(samples), losses


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    output, folder = tmp_path_factory.mktemp("imu") / "imu.so", FIRMWARE / "imu"
    words = ["gcc", "-std=c11", "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-shared", "-fPIC"]
    subprocess.run([*words, f"-I{folder}", FILES / "imu.c", *folder.glob("*.c"), "-o", output], check=True)
    library = ctypes.CDLL(output)
    library.start.restype = library.cila_sampler_add.restype = library.cila_sampler_take.restype = c_bool
    library.cila_sampler_set_rate.restype = c_float
    return library


@pytest.mark.parametrize(
    ("kind", "address", "identity"),
    [
        *((Mpu6050, *each) for each in [(0x68, 0x68), (0x69, 0x68), (0x68, 0x70)]),
        *((Lsm6ds, *each) for each in [(0x6A, 0x69), (0x6B, 0x6A), (0x6A, 0x6B), (0x6B, 0x6C)]),
    ],
)
def test_each_chip_is_found_and_gives_g_and_degrees_a_second(library, kind, address, identity):
    bench = Bench(library, kind, address=address, identity=identity)
    assert bench.start()
    assert bench.run(1)
    samples, losses = bench.take()
    assert losses == [0] * 50
    assert np.all(np.abs(samples - POSE) < [0.0002] * 3 + [0.04] * 3)


@each_chip
def test_another_chip_at_the_same_address_is_left_alone(library, kind):
    bench = Bench(library, kind, identity=0x12)
    assert not bench.start()
    assert bench.chip.writes == 0


@pytest.mark.parametrize(("kind", "register"), [(Mpu6050, 0x1C), (Lsm6ds, 0x11)])
def test_a_range_that_does_not_take_is_a_failure(library, kind, register):
    bench = Bench(library, kind)
    bench.chip.ignored = register
    assert not bench.start()


@pytest.mark.parametrize("rate_hz", [1, 12.5, 50, 62.5, 104, 500, 833, 1000])
def test_samples_come_at_the_rate_that_was_asked_for(library, rate_hz):
    bench = Bench(library, Mpu6050, lambda now_s: [now_s / 10, 0, 1, 0, 0, 0], rate_hz)
    assert bench.start()
    assert 500 < bench.reading_hz <= 1000
    bench.run(10 / rate_hz)
    np.testing.assert_allclose(np.diff(bench.take()[0][:, 0]), [0.1 / rate_hz] * 9, atol=1 / 4096)


@pytest.mark.parametrize(("tone_hz", "least", "most"), [(2, 0.99, 1), (48, 0, 0.05), (123, 0, 0.14)])
def test_motion_passes_and_faster_vibration_hardly_does(library, tone_hz, least, most):
    bench = Bench(library, Lsm6ds, lambda now_s: [np.sin(2 * np.pi * tone_hz * now_s), 0, 1, 0, 0, 0])
    assert bench.start()
    bench.run(2)
    assert least <= bench.take()[0][:, 0].std() * np.sqrt(2) <= most


def test_a_full_queue_keeps_what_it_has_and_counts_one_gap(library):
    bench = Bench(library, Mpu6050, lambda now_s: [now_s, 0, 1, 0, 0, 0])
    assert bench.start()
    times_s, losses = [], []
    for seconds, most in (2, 1000), (3, 10), (0.2, 1000), (1, 1000):
        bench.run(seconds)
        samples, lost = bench.take(most)
        times_s, losses = [*times_s, *samples[:, 0]], losses + lost
    assert losses == [0] * 200 + [60] + [0] * 49
    np.testing.assert_allclose(np.diff(times_s) * 50, np.add(losses[1:], 1), atol=0.02)


@each_chip
@pytest.mark.parametrize("fault", ["unplugged", "power dip"])
def test_a_lost_sensor_gives_no_false_sample_and_can_start_again(library, kind, fault):
    bench = Bench(library, kind)
    assert bench.start()
    assert bench.run(0.11)
    bench.chip.power_on()
    bench.chip.is_plugged_in = fault != "unplugged"
    assert not bench.run(0.2)
    before, _ = bench.take()
    assert bench.chip.is_plugged_in or not bench.start()
    bench.chip.is_plugged_in = True
    assert bench.start()
    bench.run(0.01)
    assert bench.take()[1] == []
    assert bench.run(0.1)
    after, losses = bench.take()
    assert (len(before), losses) == (5, [11, 0, 0, 0, 0])
    np.testing.assert_allclose([*before, *after], [POSE] * 10, atol=0.04)

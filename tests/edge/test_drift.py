"""The drift detector, on blocks that can be worked by hand and on those of a real device's `Watch`."""

import msgspec
import numpy as np
import pytest

import motions
from cila.messages import Statistics
from cila_device.runner.watch import BLOCK_WINDOWS, Watch
from cila_edge.learning.drift import MAX_CLASSES, DriftDetector

DEVIATIONS = np.full(100, 0.5, np.float32)


class Device:
    """Each class lies in a place of its own. `shift` moves it, in deviations, and `far` scatters it."""

    def __init__(self, has_signatures=True):
        self.detector, self.encoder, self.has_signatures = DriftDetector(), 0, has_signatures
        self.rng = np.random.default_rng(0)

    def bout(self, number, blocks=3, shift=0.0, far=1.0, unknown=0):
        levels = []
        for _ in range(blocks):
            signature = (self.rng.normal(5 * number + shift, 0.25, 100) * DEVIATIONS).astype("<f4").tobytes()
            mean = tuple(self.rng.normal(5 * number + shift + 9 * self.encoder, 0.25, 32).tolist())
            newer = (signature, 0.5) if self.has_signatures else ()
            distance = 32 * far * self.rng.lognormal(0, 0.1)
            block = Statistics(1, f"class{number}", str(self.encoder), 8, unknown, distance, mean, *newer)
            levels.append(self.detector.see(block, DEVIATIONS))
        return levels

    def days(self, count, **change):
        return [level for number in list(range(8)) * count for level in self.bout(number, **change)]


@pytest.fixture(params=[True, False], ids=["signatures", "embeddings alone"])
def device(request):
    device = Device(request.param)
    assert max(device.days(5)) < 1
    return device


def test_neither_another_activity_nor_a_new_encoder_is_drift(device):
    assert max(device.bout(8, 300) + device.bout(0, 300) + device.bout(9, 300)) < 1
    device.encoder += 1
    assert max(device.days(5)) < 1 and device.detector.advice == ""


def test_one_class_that_moves_is_drift_only_if_the_fleet_does_not_know_it(device):
    assert max(device.bout(0, 200, shift=3)) < 1
    device.days(1)
    assert device.bout(1, 25, shift=3, unknown=8)[-1] >= 1


@pytest.mark.parametrize(
    ("change", "words"), [({"shift": 1.5}, "its own past"), ({"far": 2.5}, "fits the model worse")]
)
def test_an_alarm_comes_soon_stays_and_ends_once_the_sensor_is_put_right(device, change, words):
    assert min(device.days(20, **change)[12:]) >= 1
    assert words in device.detector.advice and "'class0'" in device.detector.advice
    assert max(device.days(5)[12:]) < 1 and device.detector.advice == ""


def test_an_alarm_outlives_a_release_that_has_learned_the_turned_sensor(device):
    device.days(1, shift=1.5, far=2.5)
    device.encoder += 1
    assert min(device.days(10, shift=1.5, far=0.7) + device.bout(8, 30, shift=1.5, far=0.7)) >= 1
    # Embeddings of two encoders cannot be compared, so only signatures can show that all is well again.
    assert (device.days(1)[-1] < 1) == device.has_signatures


def test_a_change_that_comes_with_a_release_is_found():
    device = Device()
    device.days(5)
    device.encoder += 1
    assert device.days(1, shift=3)[-1] >= 1


def test_an_accepted_change_is_the_new_reference(device):
    assert device.days(1, shift=1.5, far=4)[-1] >= 1
    device.detector.accept()
    assert device.detector.level == 0 and max(device.days(5, shift=1.5, far=4)) < 1
    assert device.days(1, shift=-3, far=4)[-1] >= 1


@pytest.mark.parametrize("codec", [msgspec.json, msgspec.msgpack])
def test_a_stored_detector_goes_on_as_it_would_have(codec):
    kept, stored = Device(), Device()
    for shift in 0, 0, 1.5, 1.5, 0:
        assert kept.days(1, shift=shift) == stored.days(1, shift=shift)
        assert kept.detector.advice == stored.detector.advice
        stored.detector = codec.decode(codec.encode(stored.detector), type=DriftDetector)


def test_its_size_is_bounded():
    device, sizes = Device(), []
    for first in 1000, 2000:
        for number in range(first, first + 3 * MAX_CLASSES):
            device.bout(number, 1)
        sizes.append(len(msgspec.msgpack.encode(device.detector)))
    assert sizes[0] == pytest.approx(sizes[1], abs=100) and sizes[1] < 80_000


@pytest.mark.parametrize(
    "wild",
    [
        Statistics(1, "class0", "0", 8, 8, 1e300, (1e300,) * 32, np.full(100, 1e29, "<f4").tobytes(), 0.0),
        Statistics(1, "class0", "0", 8, 0, -1.0, (0.0,) * 32, np.full(100, np.nan, "<f4").tobytes(), -1.0),
        Statistics(1, "class0", "0", 0, 0, 32.0, (0.0,) * 3, b"odd", 1e300),
        Statistics(1, "class0", "0", 8, 0, 32.0, ()),
    ],
)
def test_one_wild_block_is_no_alarm_and_hides_none(device, wild):
    assert device.detector.see(wild, DEVIATIONS) < 1
    assert max(device.days(3)) < 1 <= device.days(1, shift=1.5)[-1]


def test_a_block_carries_the_mean_and_spread_of_its_windows_statistics(snapshot):
    window = snapshot.metadata.signal.window
    outputs = snapshot.run(motions.segment("walk", BLOCK_WINDOWS).windows(window, window))
    watch = Watch()
    watch.begin(snapshot)
    watch.see(outputs)
    [block] = watch.blocks
    assert np.frombuffer(block.signature, "<f4") == pytest.approx(outputs.statistics.mean(0))
    assert block.spread == pytest.approx(np.mean(outputs.statistics.var(0) / snapshot.deviations**2), 1e-3)
    assert block.mean == pytest.approx(outputs.embeddings.mean(0))

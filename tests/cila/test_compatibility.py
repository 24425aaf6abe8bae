import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from cila.compatibility import SignalMismatch, channel_order, converted, mismatch, pooled
from cila.signal import Signal

MODEL = Signal(("ax", "ay", "az"), ("g",) * 3, 50, 128)
NO_HEADINGS = Signal(("ch1", "ch2", "ch3"), ("",) * 3, 50, 128)


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        (replace(MODEL, channels=("ax", "ay", "temp")), "lacks az"),
        (Signal(("ch1",), ("",), 50, 128), "1 channels instead of 3"),
        (replace(MODEL, units=("m/s^2",) * 3), "m/s² instead of g in ax, ay, az"),
        (replace(NO_HEADINGS, shown=("m/s²",) * 3), "m/s² instead of g"),
        (replace(MODEL, rate_hz=1), "1 Hz is too far from 50 Hz"),
    ],
)
def test_a_signal_that_cannot_be_converted_is_refused_with_the_reason(found, reason):
    with pytest.raises(SignalMismatch, match=reason):
        channel_order(found, MODEL)
    assert reason in mismatch(found, MODEL)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"channels": ("az", "ay", "ax")}, "az, ay, ax instead of ax, ay, az"),
        ({"channels": ("ax", "ay", "az", "temp"), "units": ("",) * 4}, "temp instead of"),
        ({"rate_hz": 52}, "52 Hz instead of 50 Hz"),
        ({"window": 64}, "64 samples instead of 128"),
    ],
)
def test_a_signal_that_needs_converting_is_a_mismatch_as_it_stands(change, reason):
    found = replace(MODEL, **change)
    assert sorted(channel_order(found, MODEL)) == [0, 1, 2]
    assert reason in mismatch(found, MODEL)


def test_spelling_a_missing_unit_and_a_slightly_fast_clock_are_no_mismatch():
    assert mismatch(Signal(("A_X", "aY", "az"), ("",) * 3, 50.5, 128), MODEL) is None
    assert mismatch(NO_HEADINGS, MODEL) is None


def test_converted_samples_are_those_that_the_wanted_sensor_would_have_given():
    def motion(rate_hz):
        return np.sin(np.arange(10 * rate_hz)[:, None] / rate_hz * [3, 7, 11]).astype(np.float32)

    found = replace(MODEL, channels=("az", "ay", "ax"), rate_hz=52)
    samples = converted(motion(52)[:, ::-1], found, MODEL)
    assert samples.shape == (500, 3)
    np.testing.assert_allclose(samples[20:-20], motion(50)[20:-20], atol=0.01)


def test_units_that_one_device_showed_refuse_the_next_device():
    fleet = pooled(NO_HEADINGS, replace(NO_HEADINGS, shown=("g",) * 3))
    assert "m/s² instead of g" in mismatch(replace(NO_HEADINGS, shown=("m/s²",) * 3), fleet)


def test_the_check_loads_no_file_reader():
    code = (
        "import sys, cila.compatibility; sys.exit('polars' in sys.modules or 'cila.reading' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

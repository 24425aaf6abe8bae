from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cila.errors import InputError
from cila.reading import ReadOptions, gather, inspect, stretches
from cila.resampling import Resampler
from tables import XYZ, lengths, lines, noise, samples, write

COUNT = 640
TICKS = np.arange(COUNT)
MS = TICKS * 16
JITTER = np.random.default_rng(0).integers(-3, 4, COUNT)
DATES = [datetime(2024, 2, 1, 23, 59, 55) + timedelta(milliseconds=int(ms)) for ms in MS]

CLOCKS = {
    "seconds": ("time", MS / 1000),
    "stated seconds": ("Time (s)", MS / 1000),
    "milliseconds": ("timestamp", MS),
    "microseconds": ("t", MS * 1000),
    "nanoseconds since boot": ("timestamp", 49_105_962_326_000 + MS * 10**6),
    "unix seconds": ("timestamp", 1_729_260_574 + MS / 1000),
    "unix milliseconds": ("epoch", 1_729_260_574_000 + MS),
    "unix nanoseconds": ("Timestamp", 1_729_260_574_556_450_300 + MS * 10**6),
    "another language": ("Zeit (ms)", MS),
    "iso": ("when", [date.isoformat(timespec="milliseconds") + "Z" for date in DATES]),
    "day first, over midnight": ("Date", [date.strftime("%d/%m/%Y %H:%M:%S.%f") for date in DATES]),
    "twelve hours": ("time", [date.strftime("%m/%d/%Y %I:%M:%S.%f %p") for date in DATES]),
    "jitter": ("millis", 5000 + MS + JITTER),
    "wrapping millis": ("millis", (2**32 - 3000 + MS) % 2**32),
    "wrapping 16 bits": ("time", (60_000 + MS) % 2**16),
    "packets of eight": ("time_ms", TICKS // 8 * 128),
    "bursts of ten": ("time_ms", TICKS // 10 * 160 + TICKS % 10 * 0.1),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_62_5_hz_reads_as_62_5_and_every_sample_is_kept(clock, tmp_path):
    name, times = CLOCKS[clock]
    values = noise(COUNT)
    signal, (segment,) = gather(write(tmp_path / "a.csv", lines(values, times, f"{name},ax,ay,az")))
    assert (signal.rate_hz, signal.channels) == (62.5, XYZ.channels)
    np.testing.assert_array_equal(segment.samples, values.astype(np.float32))


def read(tmp_path, times, values=None, header="time_ms,ax,ay,az"):
    return write(tmp_path / "a.csv", lines(noise(len(times)) if values is None else values, times, header))


@pytest.mark.parametrize("rate_hz", [0.2, 1, 30, 119, 400, 833])
def test_rates_that_whole_milliseconds_do_not_divide(rate_hz, tmp_path):
    signal, found = gather(read(tmp_path, (np.arange(2000) * 1000 / rate_hz).astype(int)))
    assert signal.rate_hz == pytest.approx(rate_hz, rel=0.001)
    assert lengths(found) == [2000]


def test_stamps_in_whole_seconds(tmp_path):
    signal, found = gather(read(tmp_path, 1_729_260_574 + (TICKS + 17) // 50, header="timestamp,ax,ay,az"))
    assert (signal.rate_hz, lengths(found)) == (50, [COUNT])


def test_gaps_and_restarts_part_segments(tmp_path):
    path = read(tmp_path, np.concatenate([np.arange(100), np.arange(102, 150), np.arange(60)]) * 20)
    found = list(stretches(path, XYZ))
    assert lengths(found) == [100, 48, 60]
    assert [segment.start_s for segment in found] == pytest.approx([0, 2.04, 3.0])
    assert [(gap.line, gap.seconds) for gap in inspect(path).files[0].gaps] == [(102, 0.06), (150, None)]


def test_repeated_rows_are_dropped(tmp_path):
    rows = np.sort([*range(200), *range(5, 200, 20)])
    (segment,) = stretches(path := read(tmp_path, rows * 20, noise(200)[rows]), XYZ)
    np.testing.assert_array_equal(segment.samples, noise(200).astype(np.float32))
    assert (inspect(path).rate_hz, inspect(path).files[0].repeats) == (50, 10)


def sine(seconds, hertz=1.0):
    return np.sin(2 * np.pi * hertz * np.asarray(seconds))[:, None] * np.ones(3)


@pytest.mark.parametrize(
    "seconds",
    [np.delete(np.arange(1000), np.s_[5::9]) / 50, np.r_[np.arange(600) / 50, 12 + np.arange(400) / 100]],
    ids=["a lossy link", "a rate that changes"],
)
def test_samples_that_drift_are_put_back_in_time(seconds, tmp_path):
    (segment,) = gather(read(tmp_path, seconds * 1000, sine(seconds)), XYZ)[1]
    assert len(segment.samples) == pytest.approx(50 * seconds[-1], abs=3)
    np.testing.assert_allclose(segment.samples, sine(np.arange(len(segment.samples)) / 50), atol=0.1)


@pytest.mark.parametrize("header", ["ax,ay,az", "sample,ax,ay,az", "time,ax,ay,az"])
def test_without_time_a_new_model_needs_a_rate_and_an_old_one_lends_its_own(header, tmp_path, caplog):
    path = write(tmp_path / "a.csv", lines(noise(), header != "ax,ay,az" and range(96), header))
    with pytest.raises(InputError, match=r"no time column.*--rate"):
        gather(path)
    assert inspect(path).rate_hz is None
    assert lengths(stretches(path, XYZ)) == [96]
    assert "taken to be at 50 Hz" in caplog.text
    assert lengths(gather(path, XYZ, rate_hz=100)[1]) == [48]


@pytest.mark.parametrize("rate_hz", [20, 62.5, 100, 1000])
def test_another_rate_is_resampled(rate_hz, tmp_path):
    seconds = np.arange(4 * rate_hz) / rate_hz
    (segment,) = gather(read(tmp_path, seconds * 1000, 9.81 + sine(seconds, 3)), XYZ)[1]
    assert len(segment.samples) == 200
    np.testing.assert_allclose(segment.samples[20:-20], 9.81 + sine(np.arange(20, 180) / 50, 3), atol=0.005)


@pytest.mark.parametrize("hertz", [26, 30, 49, 120])
def test_lowering_the_rate_does_not_alias(hertz):
    output = Resampler(400, 50).push(sine(np.arange(4000) / 400, hertz).astype(np.float32))
    assert np.abs(output[20:]).max() < 0.002


@given(st.floats(0.1, 10), st.lists(st.integers(1, 90), min_size=1, max_size=6))
def test_resampling_does_not_depend_on_how_the_samples_came(ratio, sizes):
    values = noise(sum(sizes)).astype(np.float32)
    whole, parts = Resampler(ratio, 1), Resampler(ratio, 1)
    expected = np.concatenate([whole.push(values), whole.finish()])
    found = np.concatenate([*map(parts.push, np.split(values, np.cumsum(sizes)[:-1])), parts.finish()])
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert len(found) == pytest.approx(len(values) / ratio, abs=1)


def test_a_rate_far_from_the_models_is_refused(tmp_path):
    with pytest.raises(InputError, match="too far"):
        list(stretches(read(tmp_path, TICKS * 20), replace(XYZ, rate_hz=16_000)))


def every(step, form, start=datetime(2024, 2, 1, 8, 30)):
    return [(start + timedelta(seconds=index * step)).strftime(form) for index in range(COUNT)]


@pytest.mark.parametrize(
    ("name", "times", "rate_hz"),
    [
        ("time", [f"{seconds:.2E}" for seconds in 90 + TICKS / 3.75], 3.75),
        ("time", [f"{seconds:.2E}" for seconds in TICKS / 6], 6),
        ("time_s", (TICKS / 119).round(2), 119),
        ("time_s", (TICKS / 80).round(2), 80),
        ("time", (TICKS / 52).round(1), 52),
        ("time", TICKS // 25, 25),
        ("time", every(60, "%H:%M"), 1 / 60),
        ("time", every(300, "%H:%M"), 1 / 300),
        ("time", every(1, "%M:%S"), 1),
        ("Time (hh:mm)", every(60, "%H:%M", datetime(2024, 2, 1)), 1 / 60),
        ("date", every(2, "%d/%m/%Y %H:%M"), 0.5),
        ("time", every(60, "%I:%M %p"), 1 / 60),
        ("time", 45_323.5 + TICKS / 50 / 86_400, 50),
        ("timestamp", (45_323.5 + TICKS / 86_400).round(8), 1),
        ("Date", 45_323 + TICKS / 24, 1 / 3600),
        ("time", 0.5 + TICKS / 10 / 86_400, 10),
        ("time", 43_200 + TICKS / 50, 50),
    ],
)
def test_rounded_and_spreadsheet_times(name, times, rate_hz, tmp_path):
    signal, found = gather(read(tmp_path, times, header=f"{name},ax,ay,az"))
    assert (signal.rate_hz, lengths(found)) == (pytest.approx(rate_hz, rel=0.01), [COUNT])


@pytest.mark.parametrize(
    ("times", "unit", "rate_hz"),
    [
        (every(60, "%H:%M", datetime(2024, 2, 1)), "min", 1 / 60),
        (TICKS // 4, "s", 4),
        (45_323 + TICKS / 96, "days", 1 / 900),
    ],
)
def test_an_ambiguous_time_needs_its_unit(times, unit, rate_hz, tmp_path):
    path = read(tmp_path, times, header="time,ax,ay,az")
    with pytest.raises(InputError, match=f"--time-unit {unit}"):
        gather(path)
    assert gather(path, options=ReadOptions(time_unit=unit))[0].rate_hz == pytest.approx(rate_hz, rel=0.01)


def test_the_serial_monitors_stamps_give_the_rate_and_the_pauses(tmp_path):
    seconds = np.ceil((TICKS / 119 + TICKS // 160 * 3) / 0.033) * 0.033  # They come in bursts.
    stamps = [f"{DATES[0] + timedelta(seconds=each):%H:%M:%S.%f}"[:-3] for each in seconds]
    rows = lines(noise(COUNT), False, None)
    path = write(tmp_path / "a.txt", [f"{stamp} -> {row}" for stamp, row in zip(stamps, rows, strict=True)])
    signal, found = gather(path)
    assert (signal.rate_hz, lengths(found)) == (pytest.approx(119, rel=0.01), [160] * 4)
    np.testing.assert_array_equal(samples(gather(path, rate_hz=100)[1]), noise(COUNT).astype(np.float32))

"""Sensors with files, rows or lines of their own become the channels of one signal."""

import numpy as np
import pytest

from cila.errors import InputError
from cila.reading import ReadOptions, gather, inspect, stretches, text
from tables import XYZ, lengths, lines, noise, samples, with_column, write

VALUES = noise(96, 6)


def motion(seconds):
    return np.sin(np.outer(seconds, [1, 2, 3])).round(5)


def sensor(path, seconds, header="time_s,x,y,z", origin=0):
    return write(path, lines(motion(seconds), (origin + seconds).round(4), header))


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ("walk/Accelerometer.csv", "walk/Gyroscope.csv", ("Accelerometer x", "Gyroscope z")),
        ("walk/rawAccData.csv", "walk/rawGyroData.csv", ("Acc x", "Gyro z")),
        ("walk/1_acc.csv", "walk/1_gyro.csv", ("acc x", "gyro z")),
        ("accel/walk/1.csv", "gyro/walk/1.csv", ("accel x", "gyro z")),
        ("walk/accel/1.csv", "walk/gyro/1.csv", ("accel x", "gyro z")),
        (
            "walk_MetaWear_2019-01-14T14.22.49.165_C4_Accelerometer_25.000Hz_1.4.4.csv",
            "walk_MetaWear_2019-01-14T14.22.49.165_C4_Gyroscope_50.000Hz_1.4.4.csv",
            ("Accelerometer x", "Gyroscope z"),
        ),
    ],
)
@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_files_are_joined_by_time(first, second, names, origin, tmp_path, monkeypatch):
    for size in "_FIRST_CHUNK_CHARS", "_CHUNK_CHARS":
        monkeypatch.setattr(text, size, 3000)
    sensor(tmp_path / first, 0.51 + np.arange(250) / 25, origin=origin)
    sensor(tmp_path / second, np.arange(500) / 50, origin=origin)
    signal, (segment,) = gather(tmp_path)
    assert (signal.channels[0], signal.channels[5]) == names
    assert (signal.rate_hz, segment.label) == (50, "walk")
    np.testing.assert_allclose(segment.samples, np.tile(motion(np.arange(26, 500) / 50), 2), atol=0.005)


def test_a_slower_sensor_in_the_same_rows_is_interpolated(tmp_path):
    seconds = np.arange(401) / 50
    slower = [",".join(map(str, row)) if i % 4 == 0 else ",," for i, row in enumerate(motion(seconds))]
    table = with_column(lines(motion(seconds), seconds, "time_s,x,y,z"), "mx,my,mz", slower)
    signal, (segment,) = gather(write(tmp_path / "a.csv", table))
    assert signal.channels == ("x", "y", "z", "mx", "my", "mz")
    np.testing.assert_allclose(segment.samples, np.tile(motion(seconds), 2), atol=0.01)
    assert inspect(tmp_path / "a.csv").files[0].time == "column time_s, which joins 2 sensors"


def test_a_gap_in_one_sensor_is_not_interpolated(tmp_path):
    seconds = np.arange(400) / 50
    sensor(tmp_path / "walk/acc.csv", seconds)
    sensor(tmp_path / "walk/gyro.csv", np.delete(seconds, np.s_[150:200]))
    assert lengths(gather(tmp_path)[1]) == [150, 200]


def test_an_apps_slow_and_empty_sensors_are_left_out_and_channels_can_be_chosen(tmp_path, caplog):
    seconds = np.arange(400) / 50
    write(tmp_path / "walk/Metadata.csv", ["version,device name", "3,phone"])
    write(tmp_path / "walk/Pedometer.csv", [])
    sensor(tmp_path / "walk/Accelerometer.csv", seconds)
    sensor(tmp_path / "walk/WristMotion.csv", seconds[:300], "time_s,yaw,pitch,roll")
    sensor(tmp_path / "walk/Location.csv", seconds[::50], "time_s,latitude,longitude,speed")
    signal, found = gather(tmp_path / "walk")
    assert (signal.channels[2:], lengths(found)) == (("Accelerometer z", "yaw", "pitch", "roll"), [300])
    assert "leaves out Location" in caplog.text
    options = ReadOptions(channels=tuple(f"a{axis}=Accelerometer {axis}" for axis in "xyz"))
    assert lengths(stretches(tmp_path, XYZ, options=options)) == [400]


def test_sensors_that_cannot_be_joined_are_refused(tmp_path):
    sensor(tmp_path / "a/acc.csv", np.arange(200) / 50)
    sensor(tmp_path / "a/gyro.csv", 60 + np.arange(200) / 50)
    with pytest.raises(InputError, match="overlap"):
        gather(tmp_path / "a")
    write(tmp_path / "b/acc.txt", lines(VALUES[:, :3], False, None))
    write(tmp_path / "b/gyro.txt", lines(VALUES[:, 3:], False, None))
    np.testing.assert_array_equal(samples(gather(tmp_path / "b", rate_hz=50)[1]), VALUES.astype(np.float32))
    write(tmp_path / "b/gyro.txt", lines(VALUES[:50, 3:], False, None))
    with pytest.raises(InputError, match="differ in length"):
        gather(tmp_path / "b", rate_hz=50)


XYZS = [f"{name} {axis}" for name in ("Acceleration", "Rotation") for axis in "XYZ"]
FORMS = {
    "named rows": ("time_ms,sensor,x,y,z", "{t},ACC,{0},{1},{2}\n{t},GYR,{3},{4},{5}", None),
    "numbered rows": ("time_ms,type,x,y,z", "{t},1,{0},{1},{2}\n{t},4,{3},{4},{5}", None),
    "rows with no header": ("", "A,{0},{1},{2}\nG,{3},{4},{5}", None),
    "blank cells": ("time_ms,ax,ay,az,gx,gy,gz", "{t},{0},{1},{2},,,\n{t},,,,{3},{4},{5}", None),
    "adafruit": (
        "Adafruit MPU6050 test!\nAccelerometer range set to: +-8G\n",
        "Acceleration X: {0}, Y: {1}, Z: {2} m/s^2\nRotation X: {3}, Y: {4}, Z: {5} rad/s\n",
        XYZS,
    ),
    "begun midway": (
        "Rotation X: 1, Y: 1, Z: 1 rad/s\n",
        "Acceleration X: {0}, Y: {1}, Z: {2} m/s^2\nRotation X: {3}, Y: {4}, Z: {5} rad/s\n",
        XYZS,
    ),
    "titles": (
        "",
        "Acceleration:\n X = {0}\n Y = {1}\n Z = {2}\n\nRotation:\n X = {3}\n Y = {4}\n Z = {5}\n",
        XYZS,
    ),
    "one line": ("", "Acceleration X: {0} Y: {1} Z: {2} Rotation X: {3} Y: {4} Z: {5}", XYZS),
    "lists": ("", "Accel (g): {0}, {1}, {2}\nGyro (dps): {3}, {4}, {5}", None),
    "teleplot": (
        "",
        ">ax:{0}\n>ay:{1}\n>az:{2}\n>gx:{3}\n>gy:{4}\n>gz:{5}",
        ["ax", "ay", "az", "gx", "gy", "gz"],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_sample_may_take_several_lines(form, tmp_path):
    header, pattern, names = FORMS[form]
    path = write(
        tmp_path / "a.txt", [header, *(pattern.format(*row, t=20 * i) for i, row in enumerate(VALUES))]
    )
    signal, (segment,) = gather(path, rate_hz=None if "{t}" in pattern else 50)
    np.testing.assert_array_equal(segment.samples, VALUES.astype(np.float32))
    assert (signal.rate_hz, inspect(path).rejected_lines) == (50, 0)
    assert names in (None, list(signal.channels))
    if form == "adafruit":
        assert signal.units == ("m/s²",) * 3 + ("rad/s",) * 3


def test_sensors_that_take_turns_unmarked_are_refused_and_a_stray_row_is_rejected(tmp_path):
    values = noise(200) + np.tile([[0, 0, 9.81], [0, 0, 0]], (100, 1)) * 2
    with pytest.raises(InputError, match="sensors took turns"):
        gather(write(tmp_path / "a.csv", lines(values.round(3), np.arange(200) // 2 * 20)))
    table = with_column(
        lines(noise(201), np.arange(201) // 2 * 20), "sensor", ["acc", "gyro"] * 100 + ["gps"]
    )
    assert [each.line for each in inspect(write(tmp_path / "a.csv", table)).files[0].rejected] == [202]


def test_a_folder_of_classes_with_a_metadata_file_is_not_one_recording(tmp_path):
    for name in "walk", "run", "Metadata":
        write(tmp_path / f"{name}.csv", lines(noise()))
    assert inspect(tmp_path).labels == {"run": 96, "walk": 96}


def test_a_damaged_line_costs_only_its_own_record(tmp_path):
    printed = "\n".join(FORMS["adafruit"][1].format(*row) for row in VALUES).split("\n")
    printed[31], printed[60] = "Rotation X: 0.", "Acceleration X: nan, Y: 1, Z: 1 m/s^2"
    path = write(tmp_path / "a.txt", printed)
    assert [each.line for each in inspect(path).files[0].rejected] == [32, 62]
    expected = np.delete(VALUES, [10, 20], axis=0).astype(np.float32)
    np.testing.assert_array_equal(samples(gather(path, rate_hz=50)[1]), expected)

"""Which column is what: by default, where that is ambiguous, and by the options."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from cila.errors import InputError
from cila.labels import spelled
from cila.reading import ReadOptions, gather, inspect, stretches
from cila_cli.main import main
from tables import XYZ, lengths, lines, noise, samples, with_column, write

PLAIN, BARE = lines(noise()), lines(noise(), False, None)
VALUES = noise().astype(np.float32)
CODES = [1] * 48 + [2] * 48


@pytest.mark.parametrize("name", ["activity_id", "target", "ActivityID", "class_name", "Gesture Type"])
def test_other_headings_of_a_label(name, tmp_path):
    report = inspect(write(tmp_path / "a.csv", with_column(PLAIN, name, CODES)))
    assert (report.channels, report.labels) == (list(XYZ.channels), {"1": 48, "2": 48})


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("session", CODES),
        ("frame", [f"{index:.6e}" for index in range(96)]),
        ("Subject No.", CODES),
        ("horse_id", CODES),
        ("Zähler", range(96)),
    ],
)
def test_bookkeeping_is_no_channel(name, cells, tmp_path):
    report = inspect(write(tmp_path / "a.csv", with_column(PLAIN, name, cells)))
    assert (report.channels, report.labels) == (list(XYZ.channels), {"a": 96})


@pytest.mark.parametrize(
    ("name", "cells"),
    [("activity", range(500, 20, -5)), ("target", noise(96, 1)[:, 0]), ("humid", CODES), ("button", CODES)],
)
def test_a_measurement_is_a_channel_whatever_it_is_called(name, cells, tmp_path):
    assert gather(write(tmp_path / "a.csv", with_column(PLAIN, name, cells)))[0].channels[3] == name


def test_a_class_folder_is_preferred_to_a_constant_column_that_might_be_the_label(tmp_path):
    write(tmp_path / "walk/1.csv", with_column(PLAIN, "category", ["dynamic"] * 96))
    write(tmp_path / "anna/1.csv", with_column(PLAIN, "target", CODES))
    write(tmp_path / "run.csv", with_column(PLAIN, "target", [""] * 96))
    write(tmp_path / "x.csv", with_column(PLAIN, "target", [7] * 96))
    assert inspect(tmp_path).labels == {"1": 48, "2": 48, "run": 96, "walk": 96, "7": 96}


def test_a_name_is_preferred_to_its_code(tmp_path):
    table = with_column(with_column(PLAIN, "activity_id", CODES), "activity_name", ["a"] * 48 + ["b"] * 48)
    report = inspect(write(tmp_path / "x.csv", table))
    assert (report.channels, report.labels) == (list(XYZ.channels), {"a": 48, "b": 48})


def test_a_channel_that_only_tells_the_recordings_apart_is_refused_under_any_name(tmp_path):
    for number, label in enumerate("ab"):
        write(tmp_path / f"{label}.csv", with_column(PLAIN, "Proband", [number] * 96))
    with pytest.raises(InputError, match=r"Proband.*--channels"):
        gather(tmp_path)
    assert gather(tmp_path, options=ReadOptions(channels=XYZ.channels))[0].channels == XYZ.channels


WINDOWS = [",".join(map(str, row)) for row in noise(96 * 40).reshape(-1, 96)]


@pytest.mark.parametrize(
    ("table", "flag", "options", "labels"),
    [
        (with_column(PLAIN, "state", CODES), "--label-column state", {"label_column": "State"}, "12"),
        (with_column(BARE, None, CODES), "--label-column 4", {"label_column": "4"}, "12"),
        (with_column(BARE, None, [7] * 96), "--channels", {"channels": ("1", "2", "3")}, "a"),
        (with_column(BARE, None, "P" * 48 + "Q" * 48), "--label-column 4", {"label_column": "4"}, "PQ"),
        (with_column(BARE, None, "P" * 48 + "Q" * 48), "none", {"label_column": "none"}, "a"),
        (with_column(PLAIN, "label", (["t"] + [""] * 47) * 2), "--fill-labels", {"fill_labels": True}, "t"),
        (with_column(PLAIN, "state", "P" * 48 + "Q" * 48), "none", {"label_column": "state"}, "PQ"),
        (WINDOWS, "--samples-per-line", {"samples_per_line": 32}, "a"),
    ],
)
def test_an_ambiguous_table_is_refused_until_the_named_option_settles_it(
    table, flag, options, labels, tmp_path
):
    path = write(tmp_path / "a.csv", table)
    with pytest.raises(InputError, match=flag) as refusal:
        gather(path, rate_hz=50)
    assert str(refusal.value) in inspect(path).problems
    signal, found = gather(path, rate_hz=50, options=ReadOptions(**options))
    assert {each.label for each in found} == set(labels)
    np.testing.assert_array_equal(samples(found)[:96], VALUES)
    assert signal.window == 32 or table is not WINDOWS


def test_many_slow_channels_with_no_header_are_not_a_window(tmp_path):
    values = (noise(125, 45).cumsum(axis=0) + 20 * noise(1, 45)).round(3)
    assert len(gather(write(tmp_path / "a.txt", lines(values, False, None)), rate_hz=25)[0].channels) == 45


@pytest.mark.parametrize("header", ["ax,ay,az,gx,gy,gz", None])
@pytest.mark.parametrize("blank", [range(284, 300), range(20)])
def test_a_sensor_that_is_blank_for_a_while_is_kept(header, blank, tmp_path):
    rows = lines(noise(300, 6), False, None)
    rows = [",".join(row.split(",")[:3]) + ",,," if index in blank else row for index, row in enumerate(rows)]
    report = inspect(write(tmp_path / "a.csv", [header or "", *rows]))
    assert (len(report.channels), report.samples) == (6, 300 - len(blank))
    assert report.rejected_lines == len(blank) or (header is None and 0 in blank)


def test_a_column_that_is_always_nan_is_ignored_and_a_sparse_one_is_named(tmp_path, caplog):
    table = with_column(with_column(PLAIN, "gps", ["NaN", "inf"] * 48), "heat", [1.5, "", ""] * 32)
    np.testing.assert_array_equal(samples(gather(write(tmp_path / "a.csv", table))[1]), VALUES)
    assert "has heat blank on most lines" in caplog.text


@pytest.mark.parametrize("count", [96, 400])
def test_a_second_header_gives_the_order_of_the_lines_after_it(count, tmp_path):
    first = lines(noise(count))
    path = write(tmp_path / "a.csv", [*first, *(",".join(line.split(",")[::-1]) for line in PLAIN)])
    np.testing.assert_array_equal(gather(path)[1][-1].samples, VALUES)
    write(path, [*first, *lines(noise(), header="time_ms,gx,gy,gz")])
    with pytest.raises(InputError, match=f"line {count + 2} starts another table"):
        gather(path)


@pytest.mark.parametrize(
    ("above", "rate_hz"),
    [
        (["1.7e9, 1.7e9, 1.7e9", "32.0, 32.0, 32.0"], 32),
        (["1700000000,3,96"], None),
        (["------ Counts ------,,", "Start Time 08:00:00,,", "-------,,"], None),
        (["A_X [mg] A_Y [mg] A_Z [mG]"], None),
    ],
)
def test_rows_above_the_samples_are_not_samples(above, rate_hz, tmp_path):
    values = np.abs(noise() * 100).astype(int)
    report = inspect(write(tmp_path / "a.csv", [*above, *lines(values, False, None)]))
    assert (report.samples, report.rate_hz, report.mean) == (96, rate_hz, pytest.approx(values.mean(axis=0)))
    assert "A_X" not in above[0] or (report.channels[0], report.units) == ("A_X", ["mg", "mg", "mG"])


def test_two_columns_of_counts_under_a_title_are_not_one_of_decimal_commas(tmp_path):
    values = np.abs(noise(96, 2) * 100).astype(int)
    report = inspect(write(tmp_path / "a.csv", ["Counts", *lines(values, False, None)]))
    assert report.mean == pytest.approx(values.mean(axis=0))


def test_label_cells(tmp_path):
    cells = ["1"] * 20 + ["1.0"] * 20 + ["NA"] * 10 + ["unknown"] * 10 + ["none"] * 36
    path = write(tmp_path / "a.csv", with_column(PLAIN, "label", cells))
    assert [(s.label, len(s.samples)) for s in gather(path, window=8)[1]] == [
        ("1", 40),
        (None, 20),
        ("none", 36),
    ]
    assert spelled("1", ["0.0", "1.0"]) == "1.0"


def test_a_label_that_is_written_where_it_changes_holds_until_the_next(tmp_path):
    path = write(tmp_path / "a.csv", with_column(PLAIN, "label", ["a", *[""] * 55, "b", *[""] * 39]))
    signal, found = gather(path)
    assert (signal.window, [each.label for each in found], lengths(found)) == (40, ["a", "b"], [56, 40])
    assert lengths(each for each in gather(path, window=1)[1] if each.label) == [1, 1]


@pytest.mark.parametrize(
    ("names", "labels"), [("open1 open2 shut1 shut2", {"open", "shut"}), ("0_bo_0 0_bo_1 1_bo_0", {"0", "1"})]
)
def test_numbered_takes_are_refused_with_a_pattern_that_reads_them(names, labels, tmp_path):
    for name in names.split():
        write(tmp_path / f"{name}.csv", PLAIN)
    with pytest.raises(InputError, match="--label-pattern") as refusal:
        gather(tmp_path)
    pattern = str(refusal.value).split("--label-pattern '")[1].split("'")[0]
    assert {each.label for each in gather(tmp_path, options=ReadOptions(label_pattern=pattern))[1]} == labels


def test_the_flags_choose_and_rename_columns(tmp_path, capsys):
    table = with_column(lines(noise(), np.arange(96) * 2, "Zeit,A,B,C"), "Art", ["gehen"] * 96)
    flags = "--time-column Zeit --time-unit s --label-column 5 --channels ax=C,A --units g"
    main(["inspect", str(write(tmp_path / "a.csv", table)), "--json", *flags.split()])
    report = msgspec.json.decode(capsys.readouterr().out)
    expected = {"rate_hz": 0.5, "channels": ["ax", "A"], "units": ["g", "g"], "labels": {"gehen": 96}}
    assert report.items() >= expected.items()
    assert report["mean"] == pytest.approx(noise()[:, [2, 0]].mean(axis=0), abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_column": "tiem"}, "--time-column names tiem, but its columns are time_ms, ax"),
        ({"label_column": "1", "time_column": "1"}, "both the time and the label"),
        ({"label_column": "9"}, "--label-column names 9"),
        ({"channels": ("ax", "ay", "azz")}, "--channels names azz"),
        ({"channels": ("a", "b")}, "3 channels, but --channels names 2"),
        ({"channels": ("ax", "AX")}, "a different name for each"),
        ({"units": ("g", "g")}, "--units names 2"),
        ({"time_unit": "weeks"}, "--time-unit is one of"),
        ({"label_pattern": "("}, "not a regular expression"),
        ({"label_pattern": r"\d"}, "finds no label"),
        ({"samples_per_line": 2}, "do not divide"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        gather(write(tmp_path / "a.csv", PLAIN), options=ReadOptions(**options))


def test_remembered_options_apply_only_to_the_files_that_they_fit(tmp_path):
    first = ReadOptions(
        label_column="1", channels=("ax=4", "ay=3", "az=2"), label_pattern="^.", time_unit="s"
    )
    stored = msgspec.json.decode(msgspec.json.encode(first), type=ReadOptions)
    options = ReadOptions().over(stored)
    assert options == first
    alike = [f"walk,{row}" for row in lines(noise()[:, ::-1], False, None)]
    for name, table in {"x/1.csv": alike, "walk/2.csv": PLAIN, "walk/3.csv": BARE}.items():
        write(tmp_path / name, table)
    found = list(stretches(tmp_path, XYZ, labelled=True, options=options))
    assert [each.label for each in found] == ["walk"] * 3
    np.testing.assert_array_equal(samples(found), np.tile(VALUES, (3, 1)))


def test_a_remembered_column_number_that_may_still_hold_is_asked_for_by_its_heading(tmp_path):
    path = write(tmp_path / "a.csv", with_column(PLAIN, "what for", ["walk"] * 48 + ["run"] * 48))
    earlier = ReadOptions(label_column="5")
    with pytest.raises(InputError, match="give --label-column 'what for'; if not, give --label-column none"):
        list(stretches(path, XYZ, labelled=True, options=ReadOptions().over(earlier)))
    for column, labels in ("what for", ["walk", "run"]), ("none", ["a"]):
        found = stretches(path, XYZ, labelled=True, options=ReadOptions(label_column=column).over(earlier))
        assert [each.label for each in found] == labels


@pytest.mark.parametrize(("remembered", "step"), [("ms", 0.02), ("s", 20), ("us", 20_000)])
def test_a_remembered_time_unit_gives_way_to_the_one_that_fits_the_models_rate(tmp_path, remembered, step):
    path = write(tmp_path / "a.csv", lines(VALUES, step * np.arange(len(VALUES)), "time,ax,ay,az"))
    found = stretches(path, XYZ, options=ReadOptions().over(ReadOptions(time_unit=remembered)))
    np.testing.assert_array_equal(samples(list(found)), VALUES)


def test_remembered_names_are_not_given_to_another_sensors_columns(tmp_path):
    path, options = (
        write(tmp_path / "a.csv", lines(noise(), header="time_ms,gx,gy,gz")),
        ReadOptions(channels=XYZ.channels),
    )
    assert lengths(stretches(path, XYZ, options=options)) == [96]
    with pytest.raises(InputError, match="lacks ax"):
        list(stretches(path, XYZ, options=ReadOptions().over(options)))


def test_a_model_that_has_a_channel_named_like_bookkeeping_still_gets_it(tmp_path):
    signal = replace(XYZ, channels=("ax", "target", "session"))
    path = write(tmp_path / "a.csv", with_column(with_column(PLAIN, "target", CODES), "session", CODES))
    assert samples(stretches(path, signal))[-1, 1:].tolist() == [2, 2]


def test_a_fraction_that_follows_the_label_is_refused_but_a_slow_sensor_is_kept(tmp_path):
    def recordings(folder, values):
        for name, value in zip(["ball/1", "ball/2", "race/1", "race/2"], values, strict=True):
            write(tmp_path / folder / f"{name}.csv", with_column(PLAIN, "gap", [value] * (len(PLAIN) - 1)))
        return tmp_path / folder

    with pytest.raises(InputError, match="The channel gap differs between recordings"):
        gather(recordings("leaking", [0.007, 0.007, 0.014, 0.014]))
    assert "gap" in gather(recordings("slow", [21.5, 21.7, 21.7, 22.1]))[0].channels

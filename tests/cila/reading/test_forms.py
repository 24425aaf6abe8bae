"""However a table was saved, the same samples come out."""

import json
import re
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cila.errors import InputError
from cila.reading import bulk, gather, inspect, stretches, text
from cila.reading.options import Hints
from cila.reading.rows import Rejects
from cila.reading.sniffing import sniff
from cila.reading.table import TableReader
from tables import XYZ, lengths, lines, noise, write

VALUES = (noise() * [1000, 1, 1]).round(3)
PLAIN = lines(VALUES)
HEADER, *ROWS = PLAIN


def each(change, rows=PLAIN):
    return [change(line) for line in rows]


def cells(change, separator=","):
    return each(lambda line: separator.join(map(change, line.split(","))))


def grouped(cell):
    return f"{float(cell):,}" if "." in cell else cell


def read_nothing(lines, layout, rows):
    return np.zeros(len(lines), bool)


FORMS = {
    "tabs": cells(str, "\t"),
    "semicolons": cells(str, ";"),
    "bars": cells(str, " | "),
    "spaces": cells(str, " "),
    "aligned": cells(lambda cell: cell.rjust(12), " "),
    "comma and tab": cells(str, ",\t"),
    "quoted": cells(lambda cell: f'"{cell}"'),
    "decimal commas": cells(lambda cell: cell.replace(".", ","), ";"),
    "quoted decimal commas": cells(lambda cell: f'"{cell.replace(".", ",")}"'),
    "thousands commas": cells(lambda cell: f'"{grouped(cell)}"'),
    "thousands points": cells(lambda cell: grouped(cell).translate(str.maketrans(".,", ",.")), ";"),
    "whole thousands points": cells(
        lambda cell: (f"{int(cell):,}" if cell.isdigit() else cell).translate(str.maketrans(".,", ",.")), ";"
    ),
    "typographic minus": cells(lambda cell: cell.replace("-", "−")),
    "accountants' negatives": cells(lambda cell: re.sub(r"-(.*)", r"(\1)", cell)),
    "trailing separator": each(lambda line: line + ","),
    "title rows": ["Walk, by Anna", "Exported,2024-03-01", "Rate,50", "", *PLAIN],
    "excel's sep line": ["sep=;", *cells(str, ";")],
    "commented header": ["# logger 2.1", "# " + HEADER, *ROWS],
    "units row": ["time,ax,ay,az", "ms,mV,mV,mV", *ROWS],
    "group row": [",Accelerometer,,", *PLAIN],
    "empty rows": [*PLAIN[:9], "", ",,,", "   ", *PLAIN[9:], ",,,", ""],
    "double spaced": each(lambda line: line + "\n"),
    "no header": ROWS,
    "tuples": [f"({row.replace(',', ', ')})" for row in ROWS],
    "settings above the header": ["Gain,1,1,1", "16,2,2,2", *PLAIN],
    "marked header": [";Title, a logger", ";Headers, " + HEADER, *ROWS],
    "pandas' numbers": ["0,1,2,3", *ROWS],
    "no header, time last": [f"{row.split(',', 1)[1]},{1.7e12 + 20 * i}" for i, row in enumerate(ROWS)],
    "other case": ["Time_MS, AX ,a_y,A z", *ROWS],
    "other order": each(lambda line: ",".join(line.split(",")[::-1])),
    "pandas' index": ["," + HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS))],
    "spare columns": [
        HEADER + ",note,spare",
        *(f'{r},"a, b",{"" if i % 3 else i}' for i, r in enumerate(ROWS)),
    ],
    "pairs": each(lambda row: "t_ms:{} ax: {}\tay={},az:{}".format(*row.split(",")), ROWS),
    "serial monitor": each(lambda line: "10:15:02.123 -> " + line),
}


@pytest.mark.parametrize("in_bulk", [True, False], ids=["in bulk", "line by line"])
@pytest.mark.parametrize("form", FORMS)
def test_forms(form, in_bulk, tmp_path, monkeypatch):
    if not in_bulk:
        monkeypatch.setattr("cila.reading.table.read_bulk", read_nothing)
    path = write(tmp_path / "walk.csv", FORMS[form])
    (segment,) = stretches([path], XYZ)
    np.testing.assert_array_equal(segment.samples, VALUES.astype(np.float32))
    report = inspect(path)
    assert (report.rate_hz, report.rejected_lines, report.labels) == (50, 0, {"walk": 96})


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    ("encoding", "label"),
    [("utf-8", "Поде Зугебо"), ("utf-8-sig", "走"), ("utf-16", "走"), ("cp1252", "Übung")],
)
def test_encodings_and_line_ends(encoding, label, end, tmp_path):
    table = ["time_ms,ax (m/s²),ay,az,label", *(f"{row},{label}" for row in ROWS)]
    signal, (segment,) = gather(write(tmp_path / "a.csv", table, end, encoding))
    assert (signal.channels, signal.units[0], segment.label) == (XYZ.channels, "m/s²", label)
    assert len(segment.samples) == 96


@pytest.mark.parametrize("header", ["ecg", None])
def test_one_column(header, tmp_path):
    report = inspect(write(tmp_path / "a.txt", lines(noise(channels=1), False, header)))
    assert (report.channels, report.samples) == ([header or "ch1"], 96)


def test_one_column_of_decimal_commas_is_not_two(tmp_path):
    report = inspect(write(tmp_path / "a.csv", ["ecg", "0,5", "-1,25", "3", "1,75"]))
    assert (report.channels, report.mean) == (["ecg"], [1.0])


def test_bad_lines_are_listed_and_cost_only_themselves(tmp_path):
    table = list(PLAIN)
    for line, fault in {
        2: "0,nan,1,1",
        9: "140,1,ovf,1",
        20: "360,1,1",
        30: '560,"1,1,1',
        40: "760,1e39,1,1",
    }.items():
        table[line - 1] = fault
    table[49] += ",7"
    (file,) = inspect(path := write(tmp_path / "a.csv", table)).files
    assert [reject.line for reject in file.rejected] == [2, 9, 20, 30, 40, 50]
    assert file.rejected[1].reason == "ay is 'ovf'"
    assert lengths(stretches(path, XYZ)) == [95]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([], "no rows of samples"),
        ([HEADER], "no rows of samples"),
        (["Dear diary,", "nothing today."], "no table of numbers"),
        (["1," * 40_000], "line of over 65,536"),
        (lines(noise(4, 300), False, None), "300 channels"),
        (["x,y", "0,5,1,25", "0,7,1,5"], "save it with semicolons"),
        (["x;y", *["0.5;1,5", "1.250;2,5"] * 9], "decimal points and other columns have commas"),
        ([HEADER, *(row + " g" for row in ROWS)], "Move the unit to the heading"),
        ([HEADER, *ROWS[::-1]], "runs backwards"),
        ([*PLAIN * 4, *["broken"] * 500], "most lines hold no sample"),
    ],
)
def test_refusals_name_the_file_and_the_cause(table, message, tmp_path):
    with pytest.raises(InputError, match=rf"a\.csv.*{message}"):
        gather(write(tmp_path / "a.csv", table), rate_hz=50)


def test_a_leading_zero_shows_a_decimal_comma(tmp_path):
    report = inspect(write(tmp_path / "a.csv", ["load;level", *["1.020;0,568", "980;1,432"] * 20]))
    assert report.mean == [1000, 1]


def test_a_name_that_is_not_text_is_still_reported(tmp_path):
    (file,) = inspect(write(tmp_path / "a.\udcfc.csv", PLAIN)).files
    assert file.path.endswith(r"a.\udcfc.csv")


def test_binary_is_refused(tmp_path):
    (path := tmp_path / "a.xlsx").write_bytes(np.random.default_rng(0).bytes(50_000))
    with pytest.raises(InputError, match=r"a\.xlsx"):
        gather(path, rate_hz=50)


def gestures(sizes, end="\n"):
    return "ax,ay,az" + end + "".join(end.join([*lines(noise(size), False, None), "", ""]) for size in sizes)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (gestures([119] * 3), [119] * 3),
        (gestures([119] * 3, "\r\r\n"), [119] * 3),
        (gestures([3, 116, 119, 119, 119]), [119] * 4),
        (gestures([119, 70, 119, 119]), [119, 70, 119, 119]),
        (gestures([80, 95, 110, 101]), [80, 95, 110, 101]),
        (gestures([2, 298]), [300]),
        (gestures([1] * 300), [300]),
        (gestures([40]) + gestures([50]), [40, 50]),
    ],
    ids=[
        "arduino",
        "double spaced",
        "stray in one",
        "one cut short",
        "varied",
        "stray",
        "every row",
        "restart",
    ],
)
def test_blank_lines_part_gestures_and_nothing_else(content, expected, tmp_path):
    assert lengths(gather(write(tmp_path / "a.csv", [content]), rate_hz=119, window=8)[1]) == expected


@pytest.mark.parametrize("hop", [7, 32, 50])
def test_a_file_read_in_pieces_gives_the_same_windows(hop, tmp_path, monkeypatch):
    for size in "_FIRST_CHUNK_CHARS", "_CHUNK_CHARS":
        monkeypatch.setattr(text, size, 1000)
    values = noise(500).astype(np.float32)
    parts = list(stretches(write(tmp_path / "a.csv", lines(values)), XYZ, hop=hop))
    assert len(parts) > 5
    expected = [values[start : start + 32].T for start in range(0, 500 - 31, hop)]
    np.testing.assert_array_equal(np.concatenate([part.windows(32, hop) for part in parts]), expected)


def impulse(path, values, sensors=("accX", "accY")):
    payload = {
        "interval_ms": 16,
        "sensors": [{"name": s, "units": "m/s2"} for s in sensors],
        "values": values,
    }
    return write(path, [json.dumps({"protected": {"ver": "v1"}, "payload": payload})])


def test_edge_impulse(tmp_path):
    values = [[1, 2]] * 40
    spans = [
        {"label": "up", "startIndex": 0, "endIndex": 24},
        {"label": "down", "startIndex": 25, "endIndex": 39},
    ]
    listed = {
        "a.json": {"type": "label", "label": "circle"},
        "b.json": {"type": "multi-label", "labels": spans},
        "c.json": {"type": "unlabeled"},
    }
    for name in "a.json", "c.json", "idle.17.json":
        impulse(tmp_path / "training" / name, values)
    impulse(tmp_path / "training" / "b.json", [[None, 2], *values[1:]])
    files = [{"path": f"training/{name}", "label": label} for name, label in listed.items()]
    write(tmp_path / "info.labels", [json.dumps({"version": 1, "files": files})])
    report = inspect(tmp_path)
    assert (report.rate_hz, report.units, report.mean, report.unlabelled) == (62.5, ["m/s²"] * 2, [1, 2], 40)
    assert report.labels == {"circle": 40, "up": 24, "down": 15, "idle": 40}
    assert inspect(tmp_path / "training" / "a.json").labels == {"circle": 40}


def test_edge_impulse_with_one_sensor_and_other_json(tmp_path):
    assert inspect(impulse(tmp_path / "a.json", [1, 2, 3], ["audio"])).mean == [2]
    with pytest.raises(InputError, match="not an Edge Impulse sample"):
        inspect(write(tmp_path / "b.json", ["[1, 2]"]))


CELLS = st.sampled_from(
    ["1", "-2.5", " 3 ", "1e3", "+.5", "", "nan", "inf", "x", '"4"', '"5,6"', '"', "7 8", "0x1", "1e99"]
)


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@given(st.lists(st.lists(CELLS, max_size=5), max_size=12))
def test_numpy_reads_what_the_layout_would(separator, rows):
    head = ["t_ms,a,b,label", "0,1,2,x", "20,1,2,x", "40,1,2,x"]
    layout = replace(sniff(head, Hints()), preamble=0, separator=separator)
    table = list(map(separator.join, rows))
    with mock.patch.object(bulk, "_FEWEST_LINES", 1):
        fast = TableReader(layout, Rejects()).read(table)
    with mock.patch("cila.reading.table.read_bulk", read_nothing):
        slow = TableReader(layout, Rejects()).read(table)
    for name in "values", "times", "labels", "lines":
        np.testing.assert_array_equal(getattr(fast, name), getattr(slow, name))


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from([*'0019.,,;\t :"-=(ax\0é', "time", "label"])).map("".join), max_size=8)
)
def test_any_text_is_read_or_refused_in_one_line(tmp_path_factory, table):
    path = write(tmp_path_factory.getbasetemp() / "any.csv", table)
    for read in inspect, partial(gather, rate_hz=50):
        try:
            read(path)
        except InputError as error:
            assert "\n" not in str(error)


def test_a_slow_first_channel_is_not_taken_for_time(tmp_path):
    swing = (500 + 400 * np.sin(np.arange(400) / 15)).round()[:, None] * [1, 1]
    assert inspect(write(tmp_path / "a.csv", lines(swing, False, None))).channels == ["ch1", "ch2"]


def test_a_sample_counter_shows_breaks_but_may_wrap(tmp_path):
    path = write(tmp_path / "a.csv", lines(noise(419), np.r_[np.arange(300) % 256, :119], "sample,ax,ay,az"))
    assert lengths(gather(path, rate_hz=50, window=8)[1]) == [300, 119]

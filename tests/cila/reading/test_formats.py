"""Archives and binary formats give the samples that plain CSV gives, or an error that names the file."""

import gzip
import json
import zipfile
from datetime import datetime, timedelta

import cbor2
import numpy as np
import polars as pl
import pytest
import soundfile
import xlsxwriter

from cila.errors import InputError
from cila.reading import files, gather, inspect, stretches
from tables import XYZ, lengths, lines, noise, samples, write

VALUES = noise().astype(np.float32)
TEXT = "\n".join(lines(noise())) + "\n"
DATES = [datetime(2024, 3, 1, 12) + timedelta(milliseconds=20 * index) for index in range(96)]
SAMPLE = {
    "payload": {
        "interval_ms": 20,
        "sensors": [{"name": name} for name in XYZ.channels],
        "values": noise().tolist(),
    }
}


def archive(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, text in members.items():
            file.writestr(name, text)
    return path


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss.000"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return path


ROWS = [["when", *XYZ.channels], *([date, *row] for date, row in zip(DATES, noise().tolist(), strict=True))]
FORMATS = {
    "walk.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT.encode())),
    "walk.json.gz": lambda path: path.write_bytes(gzip.compress(json.dumps(SAMPLE).encode())),
    "walk.cbor": lambda path: path.write_bytes(cbor2.dumps(SAMPLE)),
    "walk.zip": lambda path: archive(path, {"walk.1.csv": TEXT, "__MACOSX/._walk.1.csv": "\0\5"}),
    "walk.xlsx": lambda path: workbook(path, {"Notes": [["Rate", 50]], "Data": [["Title"], [], *ROWS]}),
    "walk.parquet": lambda path: pl.DataFrame(ROWS[1:], ROWS[0], orient="row").write_parquet(path),
    "walk.npy": lambda path: np.save(path, VALUES),
    "walk.channels first.npy": lambda path: np.save(path, noise().T.astype(">f8")),
    "walk.named.npy": lambda path: np.save(path, np.rec.fromarrays(VALUES.T[::-1], names="az,ay,ax")),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(name, tmp_path):
    FORMATS[name](path := tmp_path / name)
    for given in path, tmp_path:
        (segment,) = stretches(given, XYZ, labelled=True)
        np.testing.assert_array_equal(segment.samples, VALUES)
        assert segment.label == "walk"
    assert inspect(path).rate_hz == (None if name.endswith(".npy") else 50)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_that_is_cut_short_is_named(name, kept, tmp_path):
    FORMATS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        gather(path, rate_hz=50)


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_an_array_of_windows_has_a_gap_between_them(axes, tmp_path):
    np.save(path := tmp_path / "a.npy", VALUES.reshape(4, 24, 3).transpose(axes))
    signal, found = gather(path, rate_hz=50)
    assert (signal.window, lengths(found)) == (24, [24] * 4)
    np.testing.assert_array_equal(samples(found), VALUES)


def test_a_workbook_joins_sheets_of_sensors_and_refuses_other_tables(tmp_path):
    path = workbook(tmp_path / "a.xlsx", {"Accelerometer": ROWS, "Gyroscope": ROWS, "Metadata Time": ROWS})
    assert inspect(path).channels[2:4] == ["Accelerometer az", "Gyroscope ax"]
    with pytest.raises(InputError, match="sheets walk, run"):
        inspect(workbook(path, {"walk": ROWS, "run": ROWS}))


@pytest.mark.parametrize("top", ["", "data/", "recordings/"])
def test_an_archive_reads_as_the_folder_that_it_was_made_of(top, tmp_path):
    path = archive(tmp_path / "data.zip", {f"{top}walk/1.csv": TEXT, f"{top}run/anna/1.csv": TEXT})
    assert inspect(path).labels == {"run": 96, "walk": 96}


def test_an_archive_writes_nothing_and_has_a_limit(tmp_path, monkeypatch):
    path = archive(tmp_path / "in/a.zip", {"../out.csv": TEXT, f"{tmp_path}/out.csv": TEXT, "a.csv": TEXT})
    inspect(path)
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["a.zip", "in"]
    monkeypatch.setattr(files.check_unpacked, "__defaults__", (len(TEXT) - 1,))
    FORMATS["walk.csv.gz"](packed := tmp_path / "a.csv.gz")
    for each in path, packed:
        with pytest.raises(InputError, match="unpacks to over"):
            inspect(each)


def test_a_copy_in_another_format_is_not_read_twice(tmp_path):
    write(tmp_path / "walk/1.csv", lines(noise()))
    archive(tmp_path / "walk.zip", {"1.csv": TEXT})
    FORMATS["walk.csv.gz"](tmp_path / "walk/1.csv.gz")
    workbook(tmp_path / "walk/1.xlsx", {"Data": ROWS})
    assert inspect(tmp_path).labels == {"walk": 96}


def test_other_files_are_named_and_no_class_is_lost_with_them(tmp_path, caplog):
    write(tmp_path / "walk/1.csv", lines(noise()))
    write(tmp_path / "walk/2.mat", ["MATLAB"])
    write(tmp_path / "walk/config.json", ['{"odr": 50}'])
    write(tmp_path / "README.md", ["Notes"])
    assert inspect(tmp_path).labels == {"walk": 96}
    assert ["2.mat" in caplog.text, "config.json" in caplog.text, "README" in caplog.text] == [
        True,
        True,
        False,
    ]
    for name in "run/1.mat", "run/1.json":
        path = write(tmp_path / name, ["[1, 2]"])
        with pytest.raises(InputError, match="class run would be lost"):
            gather(tmp_path)
        path.unlink()


@pytest.mark.parametrize("kind", ["<i2", "<f4", "<f8", "u1"])
def test_raw_samples_are_not_read_as_text(kind, tmp_path):
    (noise(5000) * 20 + 60).clip(0).astype(kind).tofile(path := tmp_path / "a.dat")
    with pytest.raises(InputError, match=r"a\.dat"):
        gather(path, rate_hz=50)


@pytest.mark.parametrize(("name", "data"), [("a.json", b"[" * 10**5), ("a.cbor", b"\x81" * 10**5)])
def test_deep_nesting_is_refused(name, data, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=name):
        inspect(tmp_path / name)


def test_structured_labels_and_a_clip_labelled_unknown(tmp_path):
    spans = [
        {"startIndex": 0, "endIndex": 39, "label": "up"},
        {"startIndex": 40, "endIndex": 95, "label": "down"},
    ]
    members = {
        "structured_labels.labels": json.dumps({"structuredLabels": {"lift.1.json": spans}}),
        "lift.1.json": json.dumps(SAMPLE),
        "Unknown.1.json": json.dumps(SAMPLE),
    }
    report = inspect(archive(tmp_path / "export.zip", members))
    assert (report.labels, report.unlabelled) == ({"up": 40, "down": 56}, 96)


@pytest.mark.parametrize(
    ("count", "rate_hz", "kind", "channels"),
    [
        (2, 8000, None, 1),
        (2, 100, None, 2),
        (3, 8000, None, 3),
        (2, 8000, "vibration", 2),
        (4, 8000, "sound", 1),
    ],
)
def test_only_sound_is_averaged(count, rate_hz, kind, channels, tmp_path):
    soundfile.write(tmp_path / "a.wav", noise(9000, count) / 10, rate_hz)
    path = archive(tmp_path / "b.zip", {"a.wav": (tmp_path / "a.wav").read_bytes()})
    signal, found = gather(tmp_path / "a.wav", kind=kind)
    assert len(signal.channels) == channels
    np.testing.assert_array_equal(samples(stretches(path, signal)), samples(found))

"""The three public sets, in their publishers' layouts."""

import io
import os
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cila.errors import InputError
from cila_bench.sensors.benchmark import load
from cila_bench.sensors.published import DATA_SETS, read_published
from file_server import serving


def rows(table, delimiter):
    return "\n".join(delimiter.join(map(str, row)) for row in table)


def wisdm_rows(first_ms, step_ms):
    """Each axis is the time in seconds."""
    times_ms = np.arange(first_ms, 10_000, step_ms)
    return "".join(f"1600,B,{ms * 10**6},{ms / 1e3},{ms / 1e3},{ms / 1e3};\n" for ms in times_ms)


LINES = np.arange(1, 401).repeat(3).reshape(-1, 3)
HAPT = {
    "RawData/labels.txt": "1 7 5 11 150\n1 7 9 151 300\n2 8 1 1 200\n",
    "RawData/acc_exp01_user07.txt": rows(LINES, " "),
    "RawData/gyro_exp01_user07.txt": rows(-LINES, " "),
}
DSADS = {f"data/a12/p3/s0{n}.txt": rows(np.tile(np.arange(45) + 100 * n, (125, 1)), ",") for n in (2, 1)}
WISDM = {
    "wisdm-dataset/raw/watch/accel/data_1600_accel_watch.txt": wisdm_rows(0, 49),
    "wisdm-dataset/raw/watch/gyro/data_1600_gyro_watch.txt": wisdm_rows(1000, 20),
}


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


@pytest.fixture(params=["zip", "folder"])
def read(request, tmp_path):
    def only_segment(files):
        (path := tmp_path / "set.zip").write_bytes(zipped(files))
        if request.param == "folder":
            zipfile.ZipFile(path).extractall(path := tmp_path / "set")
        [segment] = load([path]).segments
        return segment

    return only_segment


def test_hapt_gives_the_labelled_lines_of_its_basic_activities(read):
    found = read(HAPT)
    assert (found.label, found.source) == ("standing", "person7")
    assert found.samples[[0, -1]].tolist() == [[11] * 3 + [-11] * 3, [150] * 3 + [-150] * 3]


def test_dsads_joins_the_right_arms_segments_in_order(read):
    found = read(DSADS)
    assert (found.label, found.source) == ("running", "person3")
    assert found.samples[[124, 125]].tolist() == [[*range(109, 115)], [*range(209, 215)]]


def test_wisdm_puts_both_sensors_on_one_clock(read):
    found = read(WISDM)
    assert (found.label, found.source) == ("jogging", "person1600")
    np.testing.assert_allclose(found.samples.T, [1 + np.arange(180) / 20] * 6, rtol=1e-6)


def test_a_set_asked_for_by_name_is_fetched_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outer.zip").write_bytes(zipped({"wisdm-dataset.zip": zipped(WISDM)}))
    with serving(tmp_path) as url:
        download = replace(DATA_SETS["wisdm"].download, url=f"{url}/outer.zip")
        monkeypatch.setitem(DATA_SETS, "wisdm", replace(DATA_SETS["wisdm"], download=download))
        assert load([Path("wisdm")], cache=tmp_path / "cache").signal.rate_hz == 20
    assert load([Path("wisdm")], cache=tmp_path / "cache").segments[0].label == "jogging"


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (zipped(HAPT)[:-30], "damaged"),
        (zipped(HAPT | {"RawData/gyro_exp01_user07.txt": "1 2 x"}), "damaged"),
        (zipped(dict([*WISDM.items()][:1])), "incomplete"),
        (zipped({"walk.csv": "1,2,3"}), "unpack it"),
    ],
    ids=["cut short", "garbled", "one sensor", "another zip"],
)
def test_a_bad_archive_gets_one_line(tmp_path, data, complaint):
    (path := tmp_path / "set.zip").write_bytes(data)
    with pytest.raises(InputError, match=complaint):
        read_published(path)


@pytest.mark.skipif("CILA_DATA" not in os.environ, reason="needs the publishers' files in CILA_DATA")
@pytest.mark.parametrize(
    ("name", "prepared"), [("hapt",) * 2, ("dsads", "dsads-arm"), ("wisdm", "wisdm-watch")]
)
def test_real_excerpts_match_the_recordings_behind_the_published_figures(tmp_path, name, prepared):
    data = Path(os.environ["CILA_DATA"])
    with tarfile.open(data / "as-published.tar.xz") as archive:
        archive.extractall(
            tmp_path, [each for each in archive if name in Path(each.name).parts], filter="data"
        )
    found = read_published(tmp_path)
    whole = dict(np.load(data / "sensors" / f"{prepared}.npz"))
    assert found.signal.rate_hz == whole["rate"] and len(found.segments) >= 6
    parts = np.split(whole["samples"], whole["length"].cumsum()[:-1])
    for ours in found.segments:
        same = (whole["label"] == ours.label) & (whole["subject"] == int(ours.source[6:]))
        errors = [
            np.abs(parts[i][:128] * whole["scale"] - ours.samples[:128]).max() for i in same.nonzero()[0]
        ]
        assert min(errors) <= whole["scale"].max()  # Those were stored in 16 bits.

import json
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

from cila.errors import InputError
from cila.reading import gather, inspect, stretches
from cila.reading.gathering import default_window
from cila.signal import Segment
from cila_cli.main import main
from tables import XYZ, lengths, lines, noise, write


def labelled(labels):
    header, *rows = lines(noise(len(labels)))
    return [f"{header},Label", *(f"{row},{label}" for row, label in zip(rows, labels, strict=True))]


def test_where_labels_come_from(tmp_path):
    for name in "Run/anna/1.csv", "train/run /2.tsv", "sit.anna.1.CSV", "unlabeled/x.csv", ".cache/a.csv":
        write(tmp_path / name, lines(noise()))
    write(tmp_path / "walk" / "column.csv", labelled(["jump"] * 96))
    write(tmp_path / "notes.txt", ["Recorded on a rainy day.", "Anna was late."])
    (tmp_path / "Run" / "loop").symlink_to(tmp_path)
    assert [s.label for s in gather([tmp_path, tmp_path / "Run"])[1]] == ["Run", "sit", "Run", None, "jump"]


def test_no_window_spans_a_change_of_label(tmp_path):
    path = write(tmp_path / "a.csv", labelled(["Walk"] * 20 + ["walk "] * 20 + [""] * 35 + ["run"] * 33))
    found = gather(path, XYZ)[1]
    assert [(s.label, len(s.samples), s.start_s) for s in found] == [
        ("Walk", 40, 0),
        (None, 35, pytest.approx(0.8)),
        ("run", 33, pytest.approx(1.5)),
    ]
    assert [s.label for s in stretches(path, XYZ, labelled=True)] == ["Walk", "run"]
    assert [(s.label, s.source) for s in stretches(path, XYZ)] == [(None, str(path))] * 3


def test_an_apps_export(tmp_path):
    write(tmp_path / "walk" / "Metadata.csv", ["version,device name", "3,phone"])
    path = write(tmp_path / "walk" / "Accelerometer.csv", lines(noise()))
    assert inspect(tmp_path).labels == inspect(path).labels == {"walk": 96}
    assert inspect(path).channels == ["ax", "ay", "az"]


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        (
            "a.csv",
            lines(noise(96, 2), header="time_ms,ax,ay"),
            "has channels ax, ay, and lacks az",
        ),
        ("a.csv", lines(noise(96, 2), header=None), "has 2 channels instead of 3"),
        ("a.csv", lines(noise(31)), "window of 32 samples; the longest has 31"),
        ("unknown.csv", lines(noise()), "no labels"),
        ("unlabelled/a.csv", lines(noise()), "no labels"),
        ("a.csv", labelled(range(1001)), "over 1000"),
        ("a.pdf", [], "holds no recordings"),
        ("notes.txt", ["It rained."], "None of these files"),
    ],
)
def test_refusals(name, table, message, tmp_path):
    write(tmp_path / name, table)
    with pytest.raises(InputError, match=message):
        list(stretches(tmp_path, XYZ, labelled=True))


@pytest.mark.parametrize(
    ("classes", "window"),
    [
        ({"a": [500], "b": [128, 3000]}, 128),
        ({"a": [119] * 10, "b": [500]}, 119),
        ({"a": [119, 119, 50], "b": [500] * 3 + [100]}, 119),
        ({"a": [80, 95, 110, 120]}, 80),
        ({"a": [500], "slip": [2], None: [40]}, 128),
        ({"a": [8] * 9, "b": [10] * 9}, 8),
    ],
)
def test_default_window(classes, window):
    assert (
        default_window([Segment(np.zeros((n, 1)), k) for k, sizes in classes.items() for n in sizes])
        == window
    )


def test_only_a_clip_is_sound_and_a_stated_kind_overrides_that(tmp_path):
    values = noise(24_000, 1) / 10
    table = write(tmp_path / "a.csv", lines(values, False, "bearing"))
    soundfile.write(clip := tmp_path / "a.wav", values, 24_000)
    found = [gather(table, rate_hz=24_000), gather(clip), gather(clip, kind="vibration")]
    assert [(signal.kind, signal.rate_hz, signal.window) for signal, _ in found] == [
        ("", 24_000, 2048),
        ("sound", 16_000, 16_000),
        ("vibration", 24_000, 2048),
    ]
    assert gather(table, kind="table")[0].window == 1


def test_what_is_left_out_or_likely_a_slip_is_said(tmp_path, caplog):
    for name, count in {"take1": 96, "take2": 96, "tap": 20}.items():
        write(tmp_path / f"{name}.csv", lines(noise(count)))
    assert lengths(gather(tmp_path, XYZ)[1]) == [96, 96]
    assert "fills a window of 32 samples: tap" in caplog.text
    assert "come from the names of files: take1, take2, tap." in caplog.text


def test_class_folders_given_directly_are_remarked_on(tmp_path, caplog):
    for name in "walk/1.csv", "walk/2.csv", "run/1.csv", "wave/wave.001.csv", "wave/wave.002.csv":
        write(tmp_path / name, lines(noise()))
    for fine in tmp_path, tmp_path / "wave":
        gather(fine)
    folders = [tmp_path / "walk", tmp_path / "run"]
    list(stretches(folders, XYZ))
    assert not caplog.text
    gather(folders)
    list(stretches(folders, XYZ, labelled=True))
    assert caplog.messages == 2 * inspect(folders).problems
    assert "names of files: 1, 2." in caplog.text


def test_class_folders_of_numbered_takes_are_refused(tmp_path):
    files = [write(tmp_path / label / f"take{n}.csv", lines(noise())) for label in ("a", "b") for n in (1, 2)]
    with pytest.raises(InputError, match="give the folder above them"):
        gather([tmp_path / "a", tmp_path / "b"])
    assert {each.label for each in gather(files)[1]} == {"take1", "take2"}


def test_files_with_one_header_may_be_saved_differently(tmp_path):
    header, *rows = lines(noise(), header="time_ms;ax;ay;az")
    rows = [row.replace(",", ";") for row in rows]
    for name, table in enumerate([rows, [row.replace(".", ",") for row in rows], ["ms;g;g;g", *rows], rows]):
        write(tmp_path / f"a/{name}.csv", [header, *table])
    report = inspect(tmp_path)
    assert (report.samples, report.rejected_lines, report.units) == (4 * 96, 0, ["g"] * 3)


def test_a_channel_that_the_first_file_lacks_is_remarked_on(tmp_path, caplog):
    write(tmp_path / "a/1.csv", lines(noise()))
    write(tmp_path / "a/2.csv", lines(noise(96, 4), header="time_ms,ax,ay,az,heat"))
    assert gather(tmp_path)[0].channels == XYZ.channels
    assert "2.csv also has heat" in caplog.text


def test_a_shuffled_table_comes_class_by_class(tmp_path):
    path = write(tmp_path / "a.csv", labelled(["b", "a", "b"] * 20))
    signal, (b, a) = gather(path, window=1)
    np.testing.assert_array_equal(a.samples, noise(60)[1::3].astype(np.float32))
    assert (a.label, b.label, len(b.samples)) == ("a", "b", 40)
    (in_order,) = stretches(path, signal)
    np.testing.assert_array_equal(in_order.samples, noise(60).astype(np.float32))


def test_too_much_is_thinned_evenly_and_small_classes_stay_whole(tmp_path):
    ramp = np.arange(30_000)[:, None] * np.ones(3) + 0.5
    write(tmp_path / "long.csv", lines(ramp))
    write(tmp_path / "short.csv", lines(ramp[:1000]))
    found = gather(tmp_path, XYZ, max_bytes=100_000)[1]
    assert 70_000 < sum(s.samples.nbytes for s in found) <= 100_000
    assert lengths(s for s in found if s.label == "short") == [1000]
    assert len(Counter(s.start_s // 200 for s in found if s.label == "long")) == 3
    for segment in found:
        np.testing.assert_array_equal(
            segment.samples, ramp[round(segment.start_s * 50) :][: len(segment.samples)]
        )


def test_inspect_command(tmp_path, capsys):
    table = lines(np.ones((96, 3)) * [1, 2, 3])
    path = write(tmp_path / "walk.csv", [*table[:40], "oops", *table[50:]])
    main(["inspect", str(path), "--json"])
    report = json.loads(capsys.readouterr().out)
    expected = {"rate_hz": 50, "channels": ["ax", "ay", "az"], "samples": 86, "labels": {"walk": 86}}
    assert report.items() >= (expected | {"mean": [1, 2, 3]}).items()
    main(["inspect", str(path)])
    text = capsys.readouterr().out
    assert f"{path}:41: rejected, as time_ms is 'oops'" in text
    assert "1 gap, before line 42 (0.22 s)" in text


@pytest.mark.skipif("CILA_DATA" not in os.environ, reason="needs the real recordings")
@pytest.mark.parametrize(
    ("folder", "rate_hz", "window", "count", "classes"),
    [
        ("arduino", 119, 147, 26, 2),
        ("edge-impulse", 62.5, 128, 12, 4),
        ("phyphox", 100.7, 128, 1, 1),
        ("sensor-logger", 104.3, 128, 1, 1),
    ],
)
def test_real_files(folder, rate_hz, window, count, classes):
    path = Path(os.environ["CILA_DATA"], "as-users-save", folder)
    signal, found = gather(path, rate_hz=119 if folder == "arduino" else None)
    assert (signal.rate_hz, signal.window, len(found)) == (rate_hz, window, count)
    assert len({segment.label for segment in found}) == classes
    assert signal.kind == "gesture" or sum(lengths(found)) == inspect(path).samples

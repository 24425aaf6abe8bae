"""Each kind of signal through learn, export, predict, teach and run."""

import csv
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import soundfile

from cila.errors import InputError
from cila.reading import gather, inspect
from cila.snapshot import Snapshot
from cila_bench.signals.run import compare
from cila_cli.main import main
from cila_export import calibrate, stored, verbs
from cila_export.image import build_image
from cila_train.settings import Settings


def write_table(path, names, values, rate_hz=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if rate_hz:
        names, values = ["time_s", *names], np.column_stack([np.arange(len(values)) / rate_hz, values])
    np.savetxt(path.with_suffix(".csv"), values, "%.7g", ",", header=",".join(names), comments="")


def sound(path, number, random):
    """Short stereo notes at 22 kHz, a file each."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for take in range(8):
        seconds = np.arange(random.integers(7000, 12000)) / 22050
        note = np.sin(2 * np.pi * 300 * 2.5**number * random.uniform(0.95, 1.05) * seconds) * np.hanning(
            len(seconds)
        )
        soundfile.write(f"{path}{take}.wav", np.outer(note, [0.5, 0.3]), 22050, "PCM_24")


def table(path, number, random):
    means = np.array([[20, 101_300, 0.1], [35, 101_280, 0.1], [20, 101_300, 4]])[number]
    write_table(path, ["heat", "pressure", "flow"], means + random.normal(size=(40, 3)) * [1, 3, 0.02])


def csi(path, number, random):
    sway = np.outer(np.sin(0.15 * 3.5**number * np.arange(640)), np.cos(np.arange(24) / 4))
    write_table(path, [f"sub{i}" for i in range(24)], 30 + 4 * sway + random.normal(0, 0.3, sway.shape), 100)


@pytest.mark.parametrize(
    ("write", "options"), [(sound, "--kind sound"), (table, "--window 1"), (csi, "--window 40")]
)
def test_a_signal_goes_through_every_verb(write, options, tmp_path, monkeypatch, capsys):
    def answers(line):
        main(line.split())
        return {row.get("nearest") for row in csv.DictReader(capsys.readouterr().out.splitlines())}

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(verbs, "Settings", partial(Settings, steps=4, prototype_views=100))
    random = np.random.default_rng(0)
    for number, (label, folder) in enumerate({"low": "learned", "mid": "learned", "high": "taught"}.items()):
        write(tmp_path / folder / label / "take", number, random)
        write(tmp_path / "test" / label / "take", number, random)

    answers(f"learn learned --state state {options}")
    answers("export model.onnx --state state")
    answers("teach model.onnx taught --head head")
    assert Snapshot.load("model.onnx").metadata.signal.kind == write.__name__
    for label in "low", "mid", "high":
        assert answers(f"predict model.onnx test/{label} --head head") == {label}
    assert answers("run test/mid --model model.onnx --state device") == {"mid"}
    with nullcontext() if write is sound else pytest.raises(InputError, match="on a Linux board"):
        build_image(Snapshot.load("model.onnx"))


@pytest.mark.parametrize(
    ("names", "rate_hz", "options", "kind"),
    [
        (["bearing"], 12_000, "--window 2048", "vibration"),
        (["bearing"], 12_000, "--window 2048 --kind sound", "sound"),
        ([f"amps{i}" for i in range(16)], 100, "--window 32", "activity"),
        ([f"amps{i}" for i in range(16)], 100, "--window 32 --kind csi", "csi"),
    ],
)
def test_the_kind_is_said_stored_and_can_be_chosen(
    names, rate_hz, options, kind, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(verbs, "Settings", partial(Settings, steps=1, prototype_views=20, carry_views=20))
    monkeypatch.setattr(calibrate, "CALIBRATION_VIEWS", 100)
    write_table(
        tmp_path / "data/hum/a", names, np.random.default_rng(0).normal(size=(4200, len(names))), rate_hz
    )
    main(f"learn data --state state {options}".split())
    assert f"The kind of signal is {kind}" in capsys.readouterr().out
    snapshot = stored.read(tmp_path / "state")[2]
    assert snapshot.metadata.signal.kind == kind
    if kind in ("vibration", "activity"):
        assert build_image(snapshot)
    with pytest.raises(SystemExit, match=f"has a kind of {kind}, not table"):
        main(["learn", "data", "--state", "state", "--kind", "table"])


def test_sound_is_brought_down_to_16_khz_and_a_clip_fills_one_window(tmp_path):
    sound(tmp_path / "beep" / "take", 0, np.random.default_rng(0))
    signal, clips = gather(tmp_path)
    assert (signal.channels, signal.rate_hz, signal.window) == (("sound",), 16_000, 16_000)
    assert [len(clip.samples) // signal.window for clip in clips] == 8 * [1]


def test_a_clip_is_lengthened_only_to_fill_the_window(tmp_path):
    soundfile.write(path := tmp_path / "beep.wav", np.full(3000, 0.5), 8000)
    assert (inspect(path).samples, inspect(path).mean) == (3000, [0.5])
    for window, samples in (2048, 3000), (12_000, 12_024):
        assert [len(clip.samples) for clip in gather(path, window=window)[1]] == [samples]


def test_a_file_that_is_no_sound_is_named(tmp_path):
    (tmp_path / "beep.wav").write_bytes(b"RIFF")
    with pytest.raises(InputError, match=r"beep\.wav: it cannot be read as sound"):
        gather(tmp_path)


def test_rows_that_stand_alone_are_never_resampled(tmp_path):
    times, values = np.cumsum(np.repeat([1, 2], 150)), np.arange(300) % 7
    write_table(tmp_path / "a", ["time_s", "level"], np.column_stack([times, values]))
    signal, _ = gather(tmp_path, window=1)
    rows = gather(tmp_path, replace(signal, rate_hz=50.0))[1]
    assert np.concatenate([each.samples for each in rows]).flatten().tolist() == values.tolist()


def test_the_gas_trial_scores_each_batch_before_learning_it(tmp_path):
    random = np.random.default_rng(0)
    for batch, gases in (1, [1, 2]), (2, [1, 2, 3]), (10, [1, 2, 3]):
        rows = [(gas, 1 + 9 * np.eye(4)[gas] + 0.1 * random.normal(size=4)) for gas in 20 * gases]
        lines = (f"{gas} " + " ".join(f"{i}:{v}" for i, v in enumerate(row, 1)) for gas, row in rows)
        (tmp_path / f"batch{batch}.dat").write_text("\n".join(lines))
    assert compare("gas", tmp_path, [0], ["lda"])["lda"].checks == pytest.approx([200 / 3, 100])

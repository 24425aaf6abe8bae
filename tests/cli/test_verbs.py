"""learn, export, predict, teach and evaluate, as a user types them."""

import csv
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import onnx
import pytest

from cila import Head, Snapshot
from cila_cli.main import main
from cila_device.verbs import teach
from cila_export import verbs
from cila_train.settings import Settings
from motions import segment, write_csv


@pytest.fixture
def cila(capsys, monkeypatch, tmp_path, state_folder, snapshot):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(state_folder, "state")
    (tmp_path / "model.onnx").write_bytes(snapshot.data)
    for label in "walk", "spin":
        write_csv(tmp_path / f"new/{label}.anna.csv", segment(label, 6, seed=1))
        write_csv(tmp_path / f"test/{label}/ben.csv", segment(label, 4, seed=2))

    def run(line):
        main(line.split())
        return capsys.readouterr().out

    return run


def column(text, name):
    return [row[name] for row in csv.DictReader(text.splitlines())]


def test_learn_then_export_knows_the_new_class(cila):
    assert "New classes: spin." in cila("learn new --state state")
    cila("export next.onnx --state state")
    assert json.loads(cila("evaluate next.onnx test --json"))["recall"] == {"spin": 1, "walk": 1}


def test_predict_gives_a_row_for_each_hop(cila):
    text = cila("predict model.onnx test/walk/ben.csv --hop 100")
    assert text.startswith("file,start_s,label,nearest,confidence,anomaly\ntest/walk/ben.csv,0.0,walk,walk,")
    assert column(text, "start_s") == ["0.0", "2.0", "4.0", "6.0"]


def test_teaching_turns_unknown_into_a_label(cila):
    before = cila("predict model.onnx test/spin")
    assert set(column(before, "label")) == {"unknown"}
    assert "unknown" not in column(before, "nearest")
    cila("teach model.onnx new --head head")
    assert "Mean recall 100.0%" in cila("evaluate model.onnx test --head head")


def test_a_label_stays_text_in_a_spreadsheet(cila, tmp_path):
    write_csv(tmp_path / "odd/=1+1/a.csv", segment("spin", 5))
    cila("teach model.onnx odd --head head")
    assert set(column(cila("predict model.onnx test/spin --head head"), "label")) == {"'=1+1"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("learn three.csv --state state", "gx, gy, gz"),
        ("learn new --state state --window 64", "window of 128"),
        ("learn missing --state fresh", "missing"),
        ("export out.onnx --state new", "holds no state"),
        ("export state/state.safetensors --state state", ".onnx"),
        ("predict three.csv new", "not a Cila snapshot"),
        ("predict state new", "`cila export` writes its snapshot"),
        ("predict model.onnx new --head typo", "typo"),
        ("teach model.onnx new --head model.onnx", "not a Cila head"),
        ("teach model.onnx new three.csv --head head", "gx, gy, gz"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(cila, tmp_path, line, cause):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    (tmp_path / "three.csv").write_text(
        "time_ms,ax,ay,az\n" + "".join(f"{20 * i},0,0,9.8\n" for i in range(300))
    )
    before = contents()
    with pytest.raises(SystemExit) as exit:
        cila(line)
    assert cause in exit.value.code
    assert "\n" not in exit.value.code
    assert contents() == before


@pytest.mark.parametrize(
    ("line", "heavy"),
    [("--help", "numpy"), ("predict model.onnx test", "torch"), ("export out.onnx --state state", "torch")],
)
def test_commands_import_only_their_own_side(cila, line, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "cila_cli", *line.split()]
    imported = subprocess.run(command, check=True, capture_output=True, text=True).stderr.split()
    assert "argparse" in imported
    assert heavy not in imported


def test_the_same_files_are_not_learned_twice(cila, tmp_path):
    cila("learn new --state state")
    before = (tmp_path / "state/state.safetensors").read_bytes()
    shutil.copytree("new", "copy")
    assert "nothing new" in cila("learn copy --state state")
    assert (tmp_path / "state/state.safetensors").read_bytes() == before
    write_csv(tmp_path / "copy/spin.ben.csv", segment("spin", 2, seed=7))
    assert "Learned from 5 windows" in cila("learn copy --state state")


@pytest.mark.parametrize("names", [["1", "2"], ["take_1", "take_2"], ["anna", "ben"]])
def test_one_class_folder_is_refused_until_its_label_is_given(cila, tmp_path, names):
    for seed, name in enumerate(names):
        write_csv(tmp_path / f"test/row/{name}.csv", segment("wave", 4, seed))
    with pytest.raises(SystemExit, match=r"known \(still, walk, shake\), or --label row"):
        cila("learn test/row --state state")
    assert "New classes: row." in cila("learn test/row --state state --label row")
    assert "New classes: spin." in cila("learn new --state state")


def test_a_window_in_seconds_and_options_that_the_model_remembers(cila, tmp_path, monkeypatch):
    monkeypatch.setattr(verbs, "Settings", partial(Settings, steps=2, prototype_views=50))
    for folder, seed in ("first", 0), ("later", 1):
        for label in "walk", "shake":
            write_csv(tmp_path / f"{folder}/{label}_{seed}.csv", segment(label, 4, seed))
    said = cila("learn first --state fresh --window 1.5s --label-pattern ^[a-z]+ --channels ax,ay,az")
    assert "75 samples of ax, ay, az" in said
    cila("export fresh.onnx --state fresh")
    assert json.loads(cila("evaluate fresh.onnx later --json"))["recall"] == {"shake": 1, "walk": 1}
    assert "New classes: none" in cila("learn later --state fresh --window 1500ms")


def test_evaluate_names_a_mislabelled_file_in_text_and_on_a_page(cila, tmp_path):
    write_csv(tmp_path / "test/walk/<b>cat.csv", segment("shake", 3, seed=4))
    assert "<b>cat.csv is labelled 'walk', but looks like 'shake'." in cila(
        "evaluate model.onnx test --report r.html"
    )
    assert "has not learned spin." in cila("evaluate model.onnx test")
    page = (tmp_path / "r.html").read_text()
    assert (
        "&lt;b&gt;cat.csv" in page and "<b>cat" not in page and "http:" not in page and "<script" not in page
    )
    assert (page.count("<circle"), page.count("<polyline")) == (11, 6)
    worst = json.loads(cila("evaluate model.onnx test --json --report r.html"))["worst_files"]
    assert [(each["file"], each["likely_label"]) for each in worst] == [
        ("test/walk/<b>cat.csv", "shake"),
    ]
    (tmp_path / "index.html").write_text("<!doctype html>\n<title>Mine</title>")
    with pytest.raises(SystemExit, match="not a Cila report"):
        cila("evaluate model.onnx test --report index.html")


def test_inspect_describes_a_snapshot_a_state_and_a_head(cila):
    cila("teach model.onnx new --head lessons")
    snapshot, state, head = (
        json.loads(cila(f"inspect {each} --json")) for each in ("model.onnx", "state", "lessons")
    )
    assert [each["type"] for each in (snapshot, state, head)] == ["snapshot", "state", "head"]
    assert snapshot["labels"] == state["labels"] == ["still", "walk", "shake"]
    assert (state["replay_windows"], head["lessons"]) == (60, {"spin": 11, "walk": 11})
    assert "still, walk, shake" in cila("inspect model.onnx")


@pytest.mark.parametrize("field", ["ir_version", "opset"])
def test_a_snapshot_from_a_newer_onnx_says_so(cila, tmp_path, field):
    model = onnx.load(Path(__file__).parents[1] / "samples/model/1.onnx")
    setattr(*((model, field) if field == "ir_version" else (model.opset_import[0], "version")), 99)
    onnx.save(model, tmp_path / "newer.onnx")
    with pytest.raises(SystemExit, match="newer ONNX"):
        cila("inspect newer.onnx")


def test_two_teachers_of_one_head_both_leave_their_class(cila, tmp_path, monkeypatch):
    """Each is slow to save, so without the lock both would start from the empty head."""
    save = Head.save
    monkeypatch.setattr(Head, "save", lambda head, path: time.sleep(0.3) or save(head, path))
    for label in "spin", "wave":
        write_csv(tmp_path / label / label / "a.csv", segment(label, 5))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda label: teach("model.onnx", label, "head"), ["spin", "wave"]))
    assert {"spin", "wave"} <= set(Head.load("head", Snapshot.load("model.onnx")).labels)


def test_an_unknown_option_shows_the_usage_of_its_own_command(capsys):
    with pytest.raises(SystemExit):
        main(["predict", "a.csv", "b.csv", "--model", "fan.onnx"])
    said = capsys.readouterr().err
    assert said.startswith("usage: cila predict") and "unrecognized arguments: --model fan.onnx" in said

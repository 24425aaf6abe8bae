"""learn, export, predict, teach and evaluate, as a user types them."""

import csv
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cila import Head, Snapshot
from cila_cli.main import main
from cila_device.verbs import teach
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


def test_two_teachers_of_one_head_both_leave_their_class(cila, tmp_path, monkeypatch):
    """Each is slow to save, so without the lock both would start from the empty head."""
    save = Head.save
    monkeypatch.setattr(Head, "save", lambda head, path: time.sleep(0.3) or save(head, path))
    for label in "spin", "wave":
        write_csv(tmp_path / label / label / "a.csv", segment(label, 5))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda label: teach("model.onnx", label, "head"), ["spin", "wave"]))
    assert {"spin", "wave"} <= set(Head.load("head", Snapshot.load("model.onnx")).labels)

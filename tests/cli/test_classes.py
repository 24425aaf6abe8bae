"""Correcting a model without its recordings: `cila classes` and `cila undo`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cila import Head, Model
from cila_cli.main import main
from cila_export import history, stored
from cila_export.edits import edited
from cila_export.state import State
from motions import segment, windows

SAMPLE = Path(__file__).parents[1] / "samples/model/state-1"


@pytest.fixture(scope="module")
def with_typo(state_folder):
    return State.load(state_folder).learned([replace(segment("walk", seed=5), label="wlak")])[0]


@pytest.fixture
def cila(capsys, monkeypatch, tmp_path, with_typo):
    monkeypatch.chdir(tmp_path)
    with_typo.save(Path("state"))

    def run(line):
        main(line.split())
        return capsys.readouterr().out

    return run


def labels(cila):
    return json.loads(cila("classes --state state --json"))["labels"]


def answers(state, motion):
    return {each.label for each in Head(state.snapshot).classify(windows(motion, 30, seed=9))}


@pytest.mark.parametrize("replay_windows", [0, 60])
def test_a_merged_typo_gives_its_class_back_and_learning_goes_on(with_typo, replay_windows):
    assert answers(with_typo, "walk") == {"walk", "wlak"}
    merged = edited(with_typo.limited(replay_windows), "wlak", "Walk")
    assert merged.labels == ("still", "walk", "shake")
    assert merged.learner.prototypes.counts[1] == with_typo.learner.prototypes.counts[[1, 3]].sum()
    for state in merged, merged.learned([segment("wave")])[0]:
        assert [answers(state, label) for label in state.labels] == [{label} for label in state.labels]


def test_a_rename_changes_no_answer(with_typo):
    probe = np.concatenate([windows(label, 3, seed=9) for label in ("still", "walk", "spin")])
    before, after = (
        Head(each.snapshot).classify(probe) for each in (with_typo, edited(with_typo, "still", "rest"))
    )
    assert [each[2:] for each in after] == [each[2:] for each in before]
    assert [each.label for each in after[:3]] == 3 * ["rest"]


def test_a_removed_class_is_unknown_and_leaves_no_raw_window_in_any_file(cila):
    cila("classes rename shake tremor --state state")
    cila("classes --state state remove tremor")
    assert labels(cila) == ["still", "walk", "wlak"]
    assert answers(State.load(Path("state")), "shake") == {"unknown"}
    for path in Path("state").iterdir():
        header, arrays, _ = stored.read_file(path)
        assert {header.labels[number] for number in arrays["replay.classes"]} == {"still", "walk", "wlak"}
    assert "removed 'tremor'" in cila("undo --state state")
    assert answers(State.load(Path("state")), "shake") == {"tremor"}


def test_undo_restores_each_earlier_state_exactly_until_none_is_kept(cila):
    files = []
    for number in range(history.KEPT_STEPS + 1):
        files.append(Path("state", stored.FILE_NAME).read_bytes())
        cila(f"classes rename {labels(cila)[0]} name{number} --state state")
    for expected in files[:0:-1]:
        cila("undo --state state")
        assert Path("state", stored.FILE_NAME).read_bytes() == expected
    with pytest.raises(SystemExit, match="keeps no earlier step"):
        cila("undo --state state")


def test_undo_recovers_from_a_damaged_state(cila):
    cila("classes merge wlak walk --state state")
    Path("state", stored.FILE_NAME).write_bytes(bytes(4096))
    cila("undo --state state")
    assert "wlak" in labels(cila)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("classes rename wlak WALK --state state", "merge them"),
        ("classes merge wlak run --state state", "no class 'run'"),
        ("classes merge walk Walk --state state", "into itself"),
        ("classes rename wlak unknown --state state", "another label"),
        ("classes remove run --state state", "no class 'run'"),
        ("classes remove walk --state typo", "holds no state"),
        ("classes remove walk", "either --state"),
        ("undo --state typo", "holds no state"),
        ("undo --state state", "no earlier step"),
    ],
)
def test_a_slip_changes_nothing(cila, tmp_path, line, cause):
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(SystemExit, match=cause):
        cila(line)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_a_state_of_format_1_can_be_edited_from_python(tmp_path):
    model = Model.load(shutil.copytree(SAMPLE, tmp_path / "state"))
    model.merge("fast", "slow")
    model.save(tmp_path / "state")
    assert Model.load(tmp_path / "state").snapshot.metadata.labels == ("slow",)
    with pytest.raises(Exception, match="only class"):
        model.remove("slow")


def test_a_head_lists_and_forgets_what_it_was_taught(cila, with_typo):
    head = Head(with_typo.snapshot)
    for label in "spin", "wave":
        head.teach(windows(label, 5), label)
    head.save("head")
    cila("classes remove spin --head head")
    cila("classes rename wave greet --head head")
    assert json.loads(cila("classes --head head --json")) == {"labels": ["greet"], "windows": {"greet": 5}}
    assert windows("spin", 5)[0].tobytes() not in Path("head").read_bytes()
    assert Head.load("head", with_typo.snapshot).classify(windows("wave", 1, seed=3))[0].label == "greet"

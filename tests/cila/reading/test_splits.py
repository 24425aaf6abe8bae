import json
from contextlib import nullcontext

import pytest

from cila.errors import InputError
from cila.reading import gather, has_test_split, inspect, stretches
from cila.reading.naming import check_not_one_class
from tables import XYZ, lines, noise, with_column, write


def read(root, names, **options):
    for name in names.split():
        write(root / name, lines(noise()))
    return " ".join(f"{each.label}:{each.source.split('/')[-1]}" for each in gather(root, **options)[1])


@pytest.mark.parametrize(
    ("names", "learned", "tested"),
    [
        ("training/a.1.csv testing/a.2.csv", "a:a.1.csv", "a:a.2.csv"),
        ("train/a/1.csv valid/a/2.csv Test/a/3.csv", "a:1.csv", "a:3.csv a:2.csv"),
        ("a/train/1.csv a/val/2.csv", "a:1.csv", "a:2.csv"),
        ("a/1.csv b/2.csv valid/a/3.csv", "a:1.csv b:2.csv", "a:3.csv"),
        ("train/train/1.csv train/bus/2.csv test/train/3.csv", "bus:2.csv train:1.csv", "train:3.csv"),
        ("a/x_train.csv a/x_test.csv", "a:x_train.csv", "a:x_test.csv"),
        ("train/1.csv bus/1.csv", "bus:1.csv train:1.csv", None),
        ("train/anna/1.csv bus/anna/2.csv", "bus:2.csv train:1.csv", None),
        ("valid/1.csv invalid/2.csv", "invalid:2.csv valid:1.csv", None),
        ("train/1.csv train/2.csv", "train:1.csv train:2.csv", None),
        ("a/test.csv a/test2.csv", "a:test.csv a:test2.csv", None),
    ],
)
def test_splits_are_told_from_classes_and_only_training_is_learned(names, learned, tested, tmp_path):
    assert read(tmp_path, names) == learned
    assert has_test_split(tmp_path) == bool(tested)
    assert read(tmp_path, "", split="test") == (tested or learned)


def test_a_test_split_is_learned_only_when_it_is_given_alone(tmp_path):
    read(tmp_path, "training/a.1.csv testing/a.2.csv")
    assert len(gather([tmp_path / "testing", tmp_path / "training"])[1]) == 1
    assert read(tmp_path / "testing", "") == "a:a.2.csv"
    (tmp_path / "training/a.1.csv").unlink()
    with pytest.raises(InputError, match="never learned"):
        gather(tmp_path)


@pytest.mark.parametrize(
    ("learned", "held_out"), [("Train_set", "Test_set"), ("train", "dev"), ("TrainingData", "test-data")]
)
def test_other_usual_names_of_splits(tmp_path, learned, held_out):
    assert read(tmp_path, f"{learned}/a/1.csv {held_out}/a/2.csv") == "a:1.csv"


def test_dev_beside_other_classes_is_a_class(tmp_path):
    assert read(tmp_path, "anna/1.csv dev/2.csv") == "anna:1.csv dev:2.csv"


def test_scoring_takes_the_test_split_and_other_paths_whole_and_says_so(tmp_path, caplog):
    caplog.set_level("INFO")
    read(tmp_path, "export/training/a.1.csv export/testing/a.2.csv new/a.3.csv")
    found = stretches([tmp_path / "export", tmp_path / "new"], XYZ, split="test")
    assert [each.source[-5] for each in found] == ["2", "3"]
    assert "Using the test split (1 recordings), not the training split (1)" in caplog.text
    assert "1 file in test or validation splits" in str(inspect(tmp_path))


def test_edge_impulse_states_the_split_of_files_in_one_folder(tmp_path):
    listed = [
        {"path": path, "category": category, "label": {"label": "a"}}
        for path, category in (("0.csv", "training"), ("1.csv", "testing"))
    ]
    write(tmp_path / "info.labels", [json.dumps({"files": listed})])
    assert read(tmp_path, "0.csv 1.csv") == "a:0.csv"


def test_files_named_train_and_test(tmp_path):
    for name in "train", "test":
        write(tmp_path / f"{name}.csv", with_column(lines(noise()), "label", [f"in {name}"] * 96))
    assert [each.label for each in gather(tmp_path)[1]] == ["in train"]


@pytest.mark.parametrize(
    ("name", "known", "is_refused"),
    [
        ("row/take1.csv", [], True),
        ("run/anna.csv", ["run"], True),
        ("new/jump.csv", ["run"], False),
        ("new/sign7.csv", ["sign6"], False),
    ],
)
def test_the_folder_of_one_class_may_hold_a_single_file(tmp_path, name, known, is_refused):
    folder = write(tmp_path / name, lines(noise())).parent
    with pytest.raises(InputError, match="give --label") if is_refused else nullcontext():
        check_not_one_class([folder], gather(folder)[1], known)

"""What an increment says of itself, what it refuses, and the choice of a window."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from cila.signal import Segment
from cila_cli.main import main
from cila_cli.quality_text import quality_text
from cila_export import model, stored, verbs
from cila_export.checking import RefusedIncrement, learn_segments
from cila_export.model import Model
from cila_export.state import State
from cila_train.settings import Settings
from motions import SIGNAL, segment, windows, write_csv

QUICK = partial(Settings, steps=5, prototype_views=100, carry_views=400)
learn = partial(learn_segments, check=True, force=False)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(verbs, "Settings", QUICK)
    monkeypatch.setattr(model, "Settings", QUICK)


def files(motion, label=None, seeds=range(4), length=5, name="{label}/{seed}.csv"):
    label = label or motion
    return [
        replace(segment(motion, length, seed), label=label, source=name.format(label=label, seed=seed))
        for seed in seeds
    ]


def written(folder, segments):
    for each in segments:
        write_csv(folder / each.source, each)
    return str(folder)


@pytest.fixture(scope="module")
def known():
    return State.new(SIGNAL, QUICK()).learned(files("walk") + files("shake"))[0]


def test_the_check_reports_unseen_recall_and_does_not_change_the_model(known, monkeypatch):
    new, lessons = files("wave", name="{label}/person{seed}.csv") + files("walk", seeds=[7, 8]), []
    unchecked, learned = known.learned(new)[0], State.learned

    def watched(state, segments):
        lessons.append(({each.source for each in segments}, len(state.remembered())))
        return learned(state, segments)

    monkeypatch.setattr(State, "learned", watched)
    state, outcome = learn(known, new)
    assert state.snapshot.data == unchecked.snapshot.data
    assert state.settings == known.settings

    (everything, replayed), (tried, fewer) = lessons
    quality = outcome.quality
    assert everything - tried == {"wave/person3.csv", "walk/8.csv"}
    assert sum(score.windows for score in quality.older) == replayed - fewer == replayed // 4
    assert [(score.label, score.windows) for score in quality.held_out] == [("walk", 5), ("wave", 5)]
    assert quality.mean_recall > 0.8 and not quality.warnings


def test_random_labels_are_called_chance_and_true_ones_are_not(tmp_path, capsys):
    true = [each for motion in ("walk", "shake") for each in files(motion, seeds=range(25), length=2)]
    labels = np.random.default_rng(0).permutation([each.label for each in true])
    shuffled = [
        replace(each, source=f"{label}/{number:02}.csv")
        for number, (each, label) in enumerate(zip(true[::2] + true[1::2], labels, strict=True))
    ]
    for name, segments in ("true", true), ("shuffled", shuffled):
        main(["learn", written(tmp_path / name, segments), "--state", str(tmp_path / f"{name}-state")])
        said = capsys.readouterr().out
        assert "split by file" in said and ("no better than chance" in said) == (name == "shuffled")


@pytest.mark.parametrize(
    ("label", "seeds", "why"),
    [("wlak", range(4, 7), "misspelling of 'walk'"), ("stroll", range(4, 9), "second name for 'walk'")],
)
def test_a_second_name_changes_nothing_unless_it_is_forced(known, tmp_path, capsys, label, seeds, why):
    known.save(state := tmp_path / "state")
    words = ["learn", written(tmp_path / "new", files("walk", label, seeds)), "--state", str(state)]
    before = (state / stored.FILE_NAME).read_bytes()
    with pytest.raises(SystemExit, match=f"{why}.* Nothing was changed.*--force"):
        main(words)
    assert (state / stored.FILE_NAME).read_bytes() == before
    main([*words, "--force"])
    assert label in stored.read(state)[0].labels and f"Warning: '{label}'" in capsys.readouterr().out


def test_even_one_file_under_a_second_name_is_refused(known):
    with pytest.raises(RefusedIncrement, match="'copy' has the very windows that were learned as 'walk'"):
        learn(known, files("walk", "copy", seeds=[0]))


def test_a_like_name_for_another_movement_is_learned(known):
    assert learn(known, files("wave", "wall"))[0].labels[-1] == "wall"


def test_labels_that_wreck_an_older_class_are_refused(known):
    swapped = files("walk", "shake", length=20) + files("shake", "walk", length=20)
    with pytest.raises(RefusedIncrement, match=r"Recall of '\w+' falls from 100% to"):
        learn(known, swapped)


def test_a_table_that_drifts_away_from_its_old_rows_is_only_warned_of():
    random, learner = np.random.default_rng(0), Model()
    for places in (0, 8), (8, 16):
        rows = np.concatenate([random.normal(place, 1, (100, 6, 1)) for place in places])
        quality = learner.learn(rows, ["low"] * 100 + ["high"] * 100).quality
    assert min(score.after for score in quality.older) < 0.2 and quality.warnings


def test_takes_of_any_length_are_held_out_whole(tmp_path):
    takes = [each for motion in ("wave", "spin") for each in files(motion, seeds=range(10), length=1)]
    uneven = [replace(each, samples=each.samples[: 70 + 2 * number]) for number, each in enumerate(takes)]
    quality = Model(kind="gesture").learn(written(tmp_path, uneven)).quality
    assert [(score.windows, quality.bases[score.label]) for score in quality.held_out] == [(2, "file")] * 2
    assert quality.chance.recall == 1
    assert "from each person" in quality_text(quality, of_takes=True)


def test_a_test_split_measures_the_model_itself(tmp_path):
    written(tmp_path / "train", files("walk") + files("shake"))
    written(tmp_path / "test", files("walk", seeds=[9], length=7) + files("walk", "shake", [8], length=6))
    quality = (learner := Model()).learn(tmp_path).quality
    assert quality.bases == {"walk": "test split", "shake": "test split"}
    assert [(score.windows, score.after) for score in quality.held_out] == [(6, 0), (7, 1)]
    assert quality.snapshot is learner.snapshot


def test_one_file_is_split_by_time_and_a_short_one_is_said_to_be_unmeasured(tmp_path, capsys):
    folder = written(tmp_path / "new", files("walk", seeds=[0], length=30) + files("shake", seeds=[0]))
    main(["learn", folder, "--state", str(tmp_path / "state")])
    said = capsys.readouterr().out
    assert "split by time" in said and "of 6" in said and "could be held out: shake." in said


def test_arrays_are_checked_unless_that_is_turned_off():
    data, labels = np.concatenate([windows("walk"), windows("shake")]), ["walk"] * 20 + ["shake"] * 20
    learner = Model(50)
    assert learner.learn(data, labels).quality.recall == {"shake": 1, "walk": 1}
    with pytest.raises(RefusedIncrement):
        learner.learn(windows("walk", seed=1), "walkk")
    assert learner.labels == ("walk", "shake")
    assert learner.learn(windows("walk", seed=1), "walkk", check=False).quality is None


def bursts(label, seed):
    """Noise with a burst every 96 samples, whose sign alone is the class."""
    samples = np.random.default_rng([seed, len(label)]).normal(0, 0.1, (960, 6)).astype(np.float32)
    samples[::96, 0] += 5 if label == "up" else -5
    return Segment(samples, label, f"{label}/{seed}.csv")


def test_the_best_window_is_the_shortest_that_holds_what_differs(tmp_path, capsys):
    folder = written(tmp_path, [bursts(label, seed) for label in ("up", "down") for seed in range(5)])
    main(["learn", folder, "--try-windows", "16,1.92s,192,40s"])
    said = capsys.readouterr().out
    assert "The best is --window 96 (1.92 s)" in said and "estimates" in said
    assert "2,000 samples were not tried. No recording of down, up is that long." in said

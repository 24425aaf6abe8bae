"""Whole runs: their figures, their checkpoints, and the command."""

import itertools
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from cila.errors import StateError
from cila_bench.commands.paper import BENCHMARKS
from cila_bench.methods.fine_tuning import FineTuning
from cila_bench.paper import catalogue, duration, recipes, record
from cila_bench.paper.datasets import Dataset
from cila_bench.paper.report import GROUPS
from cila_bench.paper.run import run
from cila_bench.paper.streams import by_class
from cila_cli.main import main
from pictures import BUFFER, RECIPE, STREAM, pictures, prepared

SAMPLE = Path(__file__).parents[2] / "samples/paper-run-1.safetensors"


def figures(found):
    return replace(found, seconds=0, cpu_seconds=0)


def interrupted(name, checkpoint, at, **options):
    """Run until a user presses Ctrl-C, just as task number `at` is all but done."""
    method, setup, stream = prepared(name, **options)
    learn = method.learn

    def learn_then_stop(task):
        learn(task)
        if task.classes.equal(stream.tasks[at].classes):
            raise KeyboardInterrupt

    method.learn = learn_then_stop
    with pytest.raises(KeyboardInterrupt):
        run(method, setup, stream, checkpoint)


def test_task_il_keeps_what_class_il_loses_and_the_future_scores_nothing():
    found = run(*prepared("gem"))
    assert found.accuracy[0] == found.task_accuracy[0] == [100, 0, 0]
    assert (torch.tensor(found.task_accuracy) >= torch.tensor(found.accuracy)).all()
    found = run(*prepared("fine-tuning"))
    assert found.task_accuracy[-1][0] >= 50 > found.accuracy[-1][0]


@pytest.mark.parametrize("name", ["cila", "cila-threshold", "der++"])
def test_an_interrupted_run_resumes_to_the_same_figures(name, tmp_path):
    interrupted(name, checkpoint := tmp_path / "run", at=2)
    assert len(record.load(checkpoint)[0].accuracy) == 2
    resumed = run(*prepared(name), checkpoint)
    assert figures(resumed) == figures(run(*prepared(name)))
    assert run(*prepared(name), checkpoint) == resumed  # Even its seconds: nothing ran again.


@pytest.mark.parametrize(
    ("size", "benchmark", "name", "side", "colours"),
    [
        ("FULL", "seq-cifar10", "cila-paper", 8, 3),
        ("FULL", "seq-tiny-imagenet", "er", 8, 3),
        ("FULL", "seq-cifar10", "cila", 8, 3),
        ("FULL", "rotated-mnist", "co2l", 28, 1),
        ("FULL", "split-mnist", "cila", 28, 1),
        ("QUICK", "seq-cifar10", "cila", 32, 3),
        ("QUICK", "seq-tiny-imagenet", "cila", 64, 3),
    ],
)
def test_the_real_networks_and_settings_train_and_resume(size, benchmark, name, side, colours, tmp_path):
    short = partial(replace, epochs=(1, 1), batch=4, prototype_views=4, carry_views=8)
    recipe = getattr(recipes, size)[benchmark].with_settings(short)
    images = pictures(4, 2, side, colours)
    options = {"stream": by_class(Dataset(images, images), 2)}
    options["recipe"] = replace(recipe, probe=replace(recipe.probe, views=40, steps=2))
    interrupted(name, checkpoint := tmp_path / "run", at=1, **options)
    method, setup, stream = prepared(name, **options)
    assert len(run(method, setup, stream, checkpoint).accuracy) == 2
    assert method.scores(images.inputs).isfinite().all()


def test_our_full_schedules_take_under_half_the_paper_s_epochs():
    for benchmark, later in ("seq-cifar10", 4), ("seq-tiny-imagenet", 9), ("rotated-mnist", 19):
        recipe = recipes.FULL[benchmark]
        ours, paper = (each.settings.epochs for each in (recipe.ours, recipe.paper))
        assert ours[0] + later * ours[1] < (paper[0] + later * paper[1]) / 2


@pytest.mark.parametrize(
    ("buffer", "rate", "alpha", "beta"), [(200, 0.1, 1.0, 0.5), (500, 0.2, 0.5, 1.0), (2000, 0.2, 0.5, 1.0)]
)
def test_a_baseline_gets_the_settings_that_its_authors_tuned_for_the_buffer(buffer, rate, alpha, beta):
    method = catalogue.prepare("der++", recipes.FULL["rotated-mnist"], STREAM, buffer, 0)[0]
    assert (method.settings.learning_rate, method.logit_weight, method.label_weight) == (rate, alpha, beta)
    for recipe in recipes.FULL.values():
        assert {*recipe.tuning.at_200, *recipe.tuning.at_500} <= {*GROUPS["all"]}


def test_the_final_figure_is_of_the_whole_tests_where_samples_were_monitored():
    tests = [test + replace(test, classes=5 - test.classes) for test in STREAM.tests]  # Half are mislabelled.
    found = run(*prepared("er", replace(STREAM, tests=tests, monitored=40)))
    assert found.accuracy[-1] == [100] * 3
    assert (found.whole_accuracy, found.final_accuracy) == ([50] * 3, 50)


@pytest.mark.parametrize(("name", "steps"), [("cila", 25), ("co2l", 25), ("fdr", 50), ("joint", 75)])
def test_the_duration_is_the_pace_of_the_first_steps_times_their_number(name, steps, monkeypatch):
    monkeypatch.setattr(duration, "time", SimpleNamespace(perf_counter=itertools.count(step=0.6).__next__))
    monkeypatch.setattr(duration, "_images_read", lambda *_: 80)
    tasks = 1 if name == "joint" else 3
    expected = 0.6 * (steps + (80 + 120) / 40)  # A step takes one tick, and so does reading 40 images.
    assert duration.task_seconds(name, RECIPE, STREAM, BUFFER) == pytest.approx([expected] * tasks)


def test_durations_are_given_in_a_fitting_unit():
    assert [*map(duration.in_words, (90, 600, 9000, 1e6))] == [
        "90 seconds",
        "10 minutes",
        "2 hours",
        "12 days",
    ]


def test_a_checkpoint_of_other_settings_or_a_damaged_one_is_refused(tmp_path):
    interrupted("er", checkpoint := tmp_path / "run", at=1)
    with pytest.raises(StateError, match="other settings"):
        run(*prepared("er", seed=1), checkpoint)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(StateError, match="damaged"):
        run(*prepared("er"), checkpoint)


def test_the_stored_sample_opens():
    found, tensors = record.load(SAMPLE)
    assert (len(found.accuracy), list(found.readings)) == (2, [1, 16])
    method = prepared("cila-paper")[0]
    assert run(*prepared("cila-paper")).recipe == "946a0049169b40cb"  # As format 1 has always digested it.
    method.restore(tensors)
    assert method.scores(STREAM.tests[1].inputs).argmax(1).equal(STREAM.tests[1].classes)


@pytest.fixture
def cila(monkeypatch, capsys, tmp_path):
    """`cila bench paper split-mnist --quick`, on made-up images."""
    dataset = Dataset(pictures(), pictures(seed=1))
    monkeypatch.setitem(recipes.QUICK, "split-mnist", replace(RECIPE, dataset=lambda _: dataset))

    def call(*words):
        main(["bench", "paper", "split-mnist", "--quick", "--data", str(tmp_path), *map(str, words)])
        return capsys.readouterr().out

    return call


def test_the_command_reports_as_json_as_text_and_as_a_plot(cila, tmp_path):
    words = "--methods", "cila,fine-tuning,joint", "--seeds", 0, 1, "--out", tmp_path
    report = json.loads(cila(*words, "--json"))
    assert (
        min(report["accuracy"]["cila"], report["accuracy"]["joint"]) > 90 > report["accuracy"]["fine-tuning"]
    )
    assert report["methods"]["fine-tuning"]["forgetting"]["mean"] > 50
    assert report["methods"]["cila"]["stored_bytes"] > report["methods"]["cila"]["buffer_bytes"] > 120 * 64
    for bound in report["methods"]["cila"]["bounds"]:
        assert bound["lower"] < bound["measured"] < bound["upper"]
    assert json.loads((tmp_path / "split-mnist-quick-200/report.json").read_text()) == report
    assert (tmp_path / "split-mnist-quick-200/accuracy.png").read_bytes().startswith(b"\x89PNG")
    assert cila(*words).startswith("A quick run, not a reproduction")


def test_a_share_of_the_epochs_is_run_announced_and_kept_apart(monkeypatch, capsys, caplog, tmp_path):
    recipe = RECIPE.with_settings(partial(replace, epochs=(20, 10), batch=10))
    monkeypatch.setitem(
        recipes.FULL, "split-mnist", replace(recipe, dataset=lambda _: Dataset(*[pictures()] * 2))
    )
    monkeypatch.setattr(duration, "TIMED_SECONDS", 0)
    steps = []
    monkeypatch.setattr(FineTuning, "batches", lambda _, new, count: steps.append(count) or [new] * count)
    words = "bench", "paper", "split-mnist", "--methods", "er", "--epoch-share", "0.1"
    for is_announced in True, False:  # The second time, nothing is left to do.
        caplog.clear()
        main([*words, "--data", str(tmp_path), "--out", str(tmp_path)])
        assert capsys.readouterr().out.startswith("10% of the epochs")
        assert ("er will take about" in caplog.text) == is_announced
    assert steps[-3:] == [8, 4, 4]
    assert (tmp_path / "split-mnist-0.1-200/er-0.safetensors").exists()


@pytest.mark.parametrize(
    ("words", "line"),
    [
        (["--methods", "er,derpp"], "no method 'derpp'.*der[+]"),
        (["--buffer", 3], "6 or more"),
        (["--epoch-share", 5], "at most 1"),
        (["--epoch-share", 0.5], "leave out --quick"),
    ],
)
def test_bad_options_get_one_line(cila, words, line):
    with pytest.raises(SystemExit, match=line):
        cila(*words)


def test_the_theory_command_draws_figure_2(tmp_path, capsys):
    main(["bench", "paper", "theory", "--json", "--out", str(tmp_path)])
    assert list(json.loads(capsys.readouterr().out)["turning_points"].values()) == [1, 0.95, 1.05, 10]
    assert (tmp_path / "figure-2.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_offers_every_benchmark():
    assert BENCHMARKS == tuple(recipes.FULL) == tuple(recipes.QUICK)

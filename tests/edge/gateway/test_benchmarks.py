"""The drift and gate benchmarks: on made-up people, and on real ones where CILA_DATA is set."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import motions
from cila.signal import Segment, Signal
from cila_bench.gate import offer
from cila_bench.sensors.streams import of_classes
from cila_cli.main import main
from cila_edge.settings import Learning, Rollout, Settings


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    for person in range(4):
        for label in "still", "walk", "shake":
            motions.write_csv(folder / label / f"person{person}.csv", motions.segment(label, 72, person))
    return folder


def bench(capsys, *words):
    main(["bench", *map(str, words), "--steps", "10", "--json"])
    return json.loads(capsys.readouterr().out)


def test_drift_is_found_after_a_change_of_gain_and_not_of_activity(people, capsys):
    found = {row["change"]: row for row in bench(capsys, "drift", people, "--repeats", 1)}
    assert [found[change]["alarmed"] for change in ("none", "other activities", "gain")] == [0, 0, 2]
    assert 0 < found["gain"]["median_delay_s"] <= found["gain"]["watched_s"]


def test_the_gate_passes_new_people_and_stops_wrong_labels(people, capsys):
    rows = bench(capsys, "gate", people, "--classes", 1)
    assert [(row["honest"], row["stopped"]) for row in rows] == [(True, False)] + [(False, True)] * 3


@pytest.mark.skipif("CILA_DATA" not in os.environ, reason="needs CILA_DATA")
def test_real_sitting_gets_in_beside_standing_but_a_strangers_wrong_labels_do_not(tmp_path):
    data = np.load(Path(os.environ["CILA_DATA"], "sensors/hapt.npz"))
    signal = Signal(tuple(map(str, data["channels"])), ("",) * 6, float(data["rate"]), 128)
    parts = np.split((data["samples"] * data["scale"]).astype(np.float32), np.cumsum(data["length"])[:-1])
    everyone = list(zip(parts, map(str, data["label"]), data["subject"], strict=True))
    known = [Segment(samples, label, f"p{person}") for samples, label, person in everyone if person <= 8]
    stranger = [Segment(samples, label, "p9") for samples, label, person in everyone if person == 9]
    settings = Settings(learning=Learning(steps=30), rollout=Rollout(canaries=0))

    def calls(motion, label):
        batch = [replace(segment, label=label) for segment in of_classes(stranger, [motion])]
        return offer(shutil.copytree(tmp_path / "fleet", tmp_path / label), signal, batch, settings)

    offer(tmp_path / "fleet", signal, of_classes(known, ["standing", "walking"]), settings)
    assert not offer(tmp_path / "fleet", signal, of_classes(known, ["sitting"]), settings)
    assert "plainly 'walking'" in calls("walking", "standing")
    assert "second name for 'walking'" in calls("walking", "strolling")
    assert not calls("lying", "lying")

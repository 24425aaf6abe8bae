"""The library that `cila flash --arduino` writes. Its example is built for this machine, against fakes."""

import itertools
import json
import re
import shutil
import subprocess
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import gestures
import motions
import spotters
from boards import FILES
from cila.errors import InputError
from cila.head import Head
from cila_cli.main import main
from cila_device.board.flashing import BoardSettings
from cila_device.board.library import write_library
from cila_export.image import build_image

MANUAL = Path(__file__).parents[3] / "docs/flashing.md"
G, DEGREE = 9.80665, np.pi / 180
SI = replace(motions.SIGNAL, units=("m/s²",) * 3 + ("rad/s",) * 3)
PROMPT = "Make the gesture five times, with pauses."


def in_sensor_units(samples):
    """Up to six axes in m/s² and rad/s, as the Nano's sensor reads them."""
    return np.pad(samples, ((0, 0), (0, 6 - samples.shape[1]))) / np.repeat([G, DEGREE], 3)


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """The library's C, built by CMake as a part of another project."""
    folder = tmp_path_factory.mktemp("project")
    write_library(folder / "Cila")
    (folder / "main.c").write_text('#include "cila.h"\nint main(void) { return cila_label_key(""); }\n')
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(mine C)\nadd_subdirectory(Cila/src cila)\n"
        "add_executable(mine main.c)\ntarget_link_libraries(mine cila)\n"
    )
    for words in ["cmake", "-B", "build", "-G", "Ninja"], ["ninja", "-C", "build", "-j1"], ["build/mine"]:
        subprocess.run(words, cwd=folder, check=True)
    return folder / "build/cila/libcila.a"


@pytest.fixture
def nano(tmp_path, core):
    """Builds the example in tmp_path/Cila, and gives a function that runs it from a reset."""

    def nano():
        library = tmp_path / "Cila"
        sketch = shutil.copy(library / "examples/Gestures/Gestures.ino", tmp_path / "sketch.cpp")
        places = f"-I{library / 'src'}", f"-I{FILES / 'arduino'}"
        words = "g++", "-std=gnu++14", "-Wall", "-Werror", *places, sketch, core, "-o", "sketch"
        subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)
        (tmp_path / "flash").write_bytes(b"\xff" * 2**20)
        return run

    def run(*lines):
        """What it prints. Each line is readings, or a motion for one window, or else is typed."""
        typed, times_us = [], itertools.count(0, 20_000)
        for seed, line in enumerate(lines):
            if isinstance(line, str) and line in motions.MOTIONS:
                line = in_sensor_units(motions.segment(line, 1, seed).samples)
            if isinstance(line, str):
                typed.append(line)
                continue
            typed += [" ".join(map(str, [next(times_us), *row])) for row in line]
        printed = subprocess.check_output(
            "./sketch", input="\n".join(typed), text=True, cwd=tmp_path, timeout=60
        )
        return printed.splitlines()

    return nano


def test_the_example_settles_once_and_then_shows_an_alert(tmp_path, nano, image):
    write_library(tmp_path / "Cila", image, BoardSettings(settle_s=60), SI)
    run = nano()
    assert set(run(*30 * ["walk"])) == {"walk"}
    alert = ["walk", "shake", "Alert began.", "(lit)", "walk", "Alert ended.", "(dark)"]
    assert run("walk", *5 * ["shake"], *30 * ["walk"]) == alert
    assert run("-", *5 * ["shake"]) == ["Forgotten.", "shake"]


def test_the_example_keeps_lessons_across_a_reset_until_they_are_forgotten(tmp_path, nano, image):
    write_library(tmp_path / "Cila", image, BoardSettings(sensitivity=0.9), SI)
    run = nano()
    assert run("turn", "spin") == ["There is not yet enough signal.", "unknown"]
    assert run(*4 * ["spin", "turn"], "unknown")[1:].count("Learned.") == 4
    assert run("spin") == ["turn"]
    assert run("-spin", "-Turn") == ["Nothing was taught under that name.", "Forgotten."]
    assert run("spin") == ["unknown"]


def test_the_example_follows_the_order_of_the_models_channels(tmp_path, nano, image):
    names, units = ("gyrX", "gyrY", "gyrZ", "accX", "accY", "accZ"), ("deg/s",) * 3 + ("mg",) * 3
    write_library(tmp_path / "Cila", image, signal=replace(SI, channels=names, units=units))
    samples = motions.segment("shake", 1).samples
    assert nano()(np.hstack([samples[:, 3:] / 1000, samples[:, :3]])) == ["shake"]


def test_the_example_spots_three_axes_of_gestures_and_learns_one(tmp_path, nano):
    signal = replace(gestures.GESTURE, units=("m/s²",) * 3, rate_hz=100, window=160)
    spotters.snapshot(signal, ["left", "lift"]).save(model := tmp_path / "model.onnx")
    main(["flash", "--arduino", str(tmp_path / "Cila"), "--model", str(model)])
    run = nano()

    def made(*labels):  # At 50 Hz, so the sketch takes each reading twice.
        return in_sensor_units(gestures.stream(labels, np.random.default_rng(1))[0])

    assert run(made("left"), "mine", made(*5 * ["zigzag"])) == ["left", PROMPT, *5 * ["mine"], "Learned."]
    assert run(made("zigzag", "lift")) == ["mine", "lift"]


def test_the_example_knows_a_heads_classes(tmp_path, nano, snapshot):
    (head := Head(snapshot)).teach(motions.windows("spin", 4), "turn")
    write_library(tmp_path / "Cila", build_image(snapshot, head), signal=SI)
    assert nano()("spin") == ["turn"]


@pytest.mark.parametrize(
    ("signal", "reason"),
    [
        (motions.SIGNAL, "--units"),
        (replace(SI, rate_hz=400.0), "needs 400 Hz"),
        (replace(SI, channels=("ax", "ay", "az", "mx", "my", "mz")), "needs the channels"),
    ],
)
def test_the_example_does_not_build_for_a_signal_that_its_sensor_lacks(tmp_path, nano, image, signal, reason):
    assert reason in write_library(tmp_path / "Cila", image, signal=signal)
    with pytest.raises(subprocess.CalledProcessError) as failure:
        nano()
    assert b"Correct the table" in failure.value.stderr


def test_the_library_has_both_manifests_and_takes_no_other_folder(tmp_path):
    write_library(tmp_path / "Cila")
    write_library(library := tmp_path / "Cila")
    manifest = json.loads((library / "library.json").read_text())
    assert (library / "library.properties").read_text().count(f"version={version('cila')}") == 1
    assert manifest["version"] == version("cila")
    assert all((library / "src" / header).exists() for header in manifest["headers"])
    with pytest.raises(InputError, match="holds other files"):
        write_library(tmp_path)


def test_the_manuals_example_builds_with_the_flags_of_a_nano_33(tmp_path, image):
    write_library(tmp_path, image, signal=SI)
    [example] = re.findall(r"```c\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "src/example.c").write_text(example)
    flags = (
        "-std=gnu11 -Os -funsigned-char -mcpu=cortex-m4 -mfloat-abi=softfp -mfpu=fpv4-sp-d16 -Wall -Werror"
    )
    sources = tmp_path.glob("src/*.c")
    subprocess.run(["arm-none-eabi-gcc", *flags.split(), "-c", *sources], cwd=tmp_path, check=True)

"""The Arduino example, built for this machine."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import gestures
import motions
import spotters
from boards import FILES
from cila.errors import InputError
from cila.head import Head
from cila_cli.main import main
from cila_device.board.library import write_library

MANUAL = Path(__file__).parents[3] / "docs/flashing.md"


def run_sketch(tmp_path, snapshot, lines, *options):
    """What the example prints. Each line is samples, or a motion for one window, or else is typed."""
    snapshot.save(model := tmp_path / "model.onnx")
    main(["flash", "--arduino", str(library := tmp_path / "Cila"), "--model", str(model), *options])
    subprocess.run(["gcc", "-std=gnu11", "-Os", "-c", *library.glob("src/*.c")], cwd=tmp_path, check=True)
    sketch = [f"-I{library / 'src'}", f"-I{FILES}", "-xc++", library / "examples/Gestures/Gestures.ino"]
    words = ["g++", "-std=gnu++11", "-Wall", "-Werror", *tmp_path.glob("*.o"), *sketch, "-o", "sketch"]
    subprocess.run(words, cwd=tmp_path, check=True)
    typed = []
    for seed, line in enumerate(lines):
        if isinstance(line, str) and line in motions.MOTIONS:
            line = motions.segment(line, 1, seed).samples
        typed += [line] if isinstance(line, str) else [" ".join(map(str, row)) for row in line]
    printed = subprocess.check_output([tmp_path / "sketch"], input="\n".join(typed), text=True, timeout=60)
    return printed.splitlines()


def test_the_arduino_example_settles_and_then_shows_an_alert(tmp_path, snapshot):
    printed = run_sketch(tmp_path, snapshot, 24 * ["walk"] + 3 * ["shake"] + 30 * ["walk"], "--settle", "60")
    assert printed == ["walk", "shake", "Alert began.", "(lit)", "walk", "Alert ended.", "(dark)"]


def test_the_arduino_example_classifies_and_learns(tmp_path, snapshot):
    printed = run_sketch(
        tmp_path, snapshot, ["walk", *4 * ["spin", "turn"], *3 * ["spin"]], "--sensitivity", "0.9"
    )
    assert printed.count("Learned.") == 4
    assert [line for line in printed if line != "Learned."] == ["walk", "turn"]
    with pytest.raises(InputError, match="holds other files"):
        write_library(tmp_path)


def test_the_arduino_example_knows_a_heads_classes(tmp_path, snapshot):
    (head := Head(snapshot)).teach(motions.windows("spin", 4), "turn")
    head.save(path := tmp_path / "my.head")
    assert run_sketch(tmp_path, snapshot, ["spin"], "--head", str(path)) == ["turn"]


def test_the_arduino_example_spots_gestures_and_learns_one(tmp_path):
    signal = replace(gestures.GESTURE, channels=("ax", "ay", "az", "gx", "gy", "gz"), units=("",) * 6)
    before, after = (spotters.stream(each, signal)[0] for each in (["left"], [*6 * ["zigzag"], "lift"]))
    printed = run_sketch(tmp_path, spotters.snapshot(signal, ["left", "lift"]), [before, "mine", after])
    prompt = "Make the gesture five times, with pauses."
    assert printed == ["left", prompt, *5 * ["mine"], "Learned.", "mine", "lift"]


def test_the_manuals_example_builds_with_the_flags_of_a_nano_33(tmp_path, image):
    write_library(tmp_path, image)
    [example] = re.findall(r"```c\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "src/example.c").write_text(example)
    flags = (
        "-std=gnu11 -Os -funsigned-char -mcpu=cortex-m4 -mfloat-abi=softfp -mfpu=fpv4-sp-d16 -Wall -Werror"
    )
    sources = tmp_path.glob("src/*.c")
    subprocess.run(["arm-none-eabi-gcc", *flags.split(), "-c", *sources], cwd=tmp_path, check=True)

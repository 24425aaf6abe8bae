"""The manual's examples run, and its links lead somewhere."""

import pkgutil
import re
import shlex
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest

from cila_cli.main import main, parser
from cila_export import model, verbs
from cila_train.settings import Settings
from motions import segment, write_csv

ROOT = Path(__file__).parents[1]
PORT = "/dev/ttyACM0"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    found = (re.match(r"(?:.*\| )?cila (.*?)(?: [>|&#].*)?$", line) for line in lines)
    return [shlex.split(match[1]) for match in found if match]


def test_the_pages_on_data_models_and_the_runner_run(tmp_path, monkeypatch, capsys):
    """A recording stands in for the port and the pipe. tests/device runs those, and fleets."""
    monkeypatch.chdir(tmp_path)
    for module in model, verbs:
        monkeypatch.setattr(
            module, "Settings", partial(Settings, steps=4, prototype_views=100, carry_views=400)
        )
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    folders = {"recordings": ["still", "walk"], "more": ["shake"], "unseen": ["walk", "shake"]}
    for seed, (folder, labels) in enumerate(folders.items()):
        for label in labels:
            write_csv(tmp_path / folder / label / "1.csv", segment(label, 10, seed))
    write_csv(tmp_path / "new.csv", segment("walk", 3))
    for name, *printed in [
        ("models", "{'shake': 1.0, 'walk': 1.0}", "label='violent'", "['calm', 'busy', 'unknown']"),
        ("runner", "5.120,walk,walk"),
        ("data", "recordings/wave/wave.001.csv"),
    ]:
        page = ROOT / f"docs/{name}.md"
        if name == "runner":
            shutil.copy("model.onnx", "fan.onnx")
        for words in commands(page):
            if "--enrolment" not in words:
                main(["new.csv" if word in (PORT, "-") else word for word in words])
        exec("".join(blocks(page, "python")).replace(PORT, "new.csv"), {})
        output = capsys.readouterr().out
        assert all(each in output for each in printed)


@pytest.mark.parametrize(
    ("row", "constant"),
    [
        ("Channels", "cila.signal:MAX_CHANNELS"),
        ("A line", "cila.reading.text:MAX_LINE_CHARS"),
        ("A JSON file", "cila.reading.impulse:MAX_JSON_BYTES"),
        ("A label", "cila.labels:MAX_LABEL_BYTES"),
        ("Labels in one call", "cila.reading.reader:MAX_LABELS"),
        ("A window", "cila.signal:MAX_WINDOW"),
        ("A window", "cila_export.state:MAX_WINDOW_VALUES"),
        ("Classes in a model", "cila_export.state:MAX_CLASSES"),
        ("A snapshot", "cila.snapshot:MAX_SNAPSHOT_BYTES"),
        ("Taught classes", "cila.head:MAX_TAUGHT"),
        ("An uploaded window", "cila.messages:MAX_SAMPLE_BYTES"),
        ("A message", "cila.messages:MAX_MESSAGE_BYTES"),
    ],
)
def test_the_stated_limits_are_the_real_ones(row, constant):
    stated = re.search(rf"^\| {row}.*", (ROOT / "docs/limits.md").read_text(), re.MULTILINE)[0]
    assert f" {pkgutil.resolve_name(constant):,} " in stated.replace(" MB", ",000,000 ")


@each_page
def test_commands_parse_and_links_lead_somewhere(page):
    for words in commands(page):
        assert parser().parse_args(words).run
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]

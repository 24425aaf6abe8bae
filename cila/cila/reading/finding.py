"""Finds the recordings under a path, and the labels that their folders and names give them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from cila.errors import InputError
from cila.labels import label_key
from cila.reading.impulse import Labelling, read_labels

Paths = Iterable[Path | str] | Path | str

_SUFFIXES = ".csv", ".tsv", ".json", ".wav"
_MAYBE_SUFFIXES = ".txt", ".log", ".dat"
_UNLABELLED = {"unlabelled", "unlabeled"}
SPLITS = {"train", "training", "test", "testing", "val", "validation"}
_APP_NOTES = {"meta", "metadata.csv", "annotation.csv"}  # What phyphox and Sensor Logger add to an export.


@dataclass(frozen=True)
class Entry:
    name: str  # The path as it was given.
    labelling: Labelling  # For a file with no label column.
    optional: bool = False  # Found in a folder, with a suffix that notes have too.
    by_name: bool = False  # The label comes from the file's name.
    folder: str = ""  # The folder that was given, if it was found in one.


def find(paths: Paths) -> list[Entry]:
    """Each file once, in the order given. A folder's files are sorted by name."""
    labels_in = cache(read_labels)
    entries: dict[Path, Entry] = {}
    for given in [paths] if isinstance(paths, Path | str) else paths:
        if (root := Path(given)).is_dir():
            if not (files := list(_walk(root, {root.resolve()}))):
                raise InputError(
                    f"{given} holds no recordings; Cila reads {', '.join(_SUFFIXES + _MAYBE_SUFFIXES)}."
                )
            for path in files:
                entry = _entry(str(path), path.relative_to(root).parts[:-1], labels_in)
                optional = path.suffix.lower() in _MAYBE_SUFFIXES
                entries.setdefault(path.resolve(), replace(entry, optional=optional, folder=str(given)))
        elif root.is_file():
            entries.setdefault(root.resolve(), _entry(str(given), (), labels_in))
        else:
            raise InputError(f"{given} is not a file or folder; check its name.")
    if not entries:
        raise InputError("No recordings were named; give a file or a folder.")
    return list(entries.values())


def check_not_takes(named: Iterable[Entry]) -> None:
    """Refuse `data/walk data/run` if they hold `take1.csv`, `take2.csv`: each take would become a class."""
    series = defaultdict(set)
    for entry in named:
        if entry.folder and (label := entry.labelling.label):
            series[entry.folder, re.sub(r"\d+", "", label)].add(label)
    folders = list(dict.fromkeys(folder for (folder, _), labels in series.items() if len(labels) > 1))
    if len(folders) > 1:
        raise InputError(
            f"{folders[0]} and {folders[1]} hold numbered files. If each folder is a class, give the folder "
            f"above them; if each file is, give the files, as in {Path(folders[0], '*')}."
        )


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "~$")))
    if _is_app_export(folder):
        paths = [path for path in paths if path.name.lower() not in _APP_NOTES]
        if len(sensors := [path for path in paths if path.suffix == ".csv"]) > 1:
            raise InputError(
                f"{folder} holds a file for each of several sensors; name those of one, such as {sensors[0]}."
            )
    for path in paths:
        if path.is_dir():
            if (real := path.resolve()) not in above:  # A link may lead back up.
                yield from _walk(path, above | {real})
        elif path.suffix.lower() in _SUFFIXES + _MAYBE_SUFFIXES and path.is_file():
            yield path


def _is_app_export(folder: Path) -> bool:
    return (folder / "Metadata.csv").is_file() or (folder / "meta" / "device.csv").is_file()


def _entry(name: str, folders: tuple[str, ...], labels_in: Callable[[Path], dict[Path, Labelling]]) -> Entry:
    """`folders` lead from the folder that was given to the file."""
    path = Path(name).absolute()
    for folder in path.parents[: len(folders) + 2]:
        if labelling := labels_in(folder).get(path):
            return Entry(name, labelling)
    stem, parent = path.name.split(".")[0], path.parent.name
    if _UNLABELLED & {each.casefold() for each in (*folders, parent, stem)}:
        return Entry(name, Labelling())
    if classes := [each for each in folders if each.casefold() not in SPLITS]:
        return Entry(name, Labelling(classes[0]))
    # An app names a file after its sensor, and its folder after the recording.
    if _is_app_export(path.parent):
        return Entry(name, Labelling(parent))
    return Entry(name, Labelling(stem), by_name=label_key(stem) != label_key(parent))

"""Finds the recordings under some paths, with the label and the split that each one's place gives it."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from cila.errors import InputError
from cila.labels import label_key
from cila.names import listed
from cila.reading.files import File, Parts, Tree
from cila.reading.impulse import Labelling, read_labels
from cila.reading.joining import SENSOR
from cila.reading.options import ReadOptions
from cila.reading.sheets import WORKBOOKS
from cila.reading.sound import CLIPS
from cila.reading.splits import HELD_OUT, TRAINING, Splits

log = logging.getLogger(__name__)

Paths = Iterable[Path | str] | Path | str
# "train" leaves out test and validation splits, and "test" takes only those from a path that has any.
Split = Literal["train", "test", "all"]

_RECORDINGS = ".csv", ".tsv", ".cbor", ".parquet", ".npy", *CLIPS
_RECORDINGS_OR_NOTES = ".json", ".txt", ".log", ".dat", *WORKBOOKS
_NOTES = re.compile(r".*\.(labels|md|rst|pdf|png|jpe?g|svg|py|ipynb|ino|ya?ml|toml|ini|db)|readme|licen[cs]e")
_OTHER_RECORDINGS = re.compile(
    r"\.(mat|h5|hdf5|npz|pkl|feather|arff|bin|edf|tdms|cwa|gt3x|fit|mp3|m4a|aac|zip|tar|tgz|7z|rar|xz|bz2)"
)
_UNLABELLED = {"unlabelled", "unlabeled"}
_APP_NOTES = {"metadata.csv", "annotation.csv"}  # Sensor Logger's; phyphox has a folder named meta.
_RATE = re.compile(r"_\d+(\.\d+)?Hz")  # MetaWear puts each sensor's own rate in its file's name.


@dataclass(frozen=True)
class Entry:
    """One recording, which may have a file for each of its sensors."""

    files: dict[str, File]  # By sensor, or under "" if there is only one.
    labelling: Labelling  # For a recording with no label column.
    optional: bool = False  # It was found in a folder, with a suffix that notes have too.
    by_name: bool = False  # The label was guessed from the recording's own name.
    folder: str = ""  # The folder that was given, if it was found in one.
    held_out: bool = False

    @property
    def file(self) -> File:
        return next(iter(self.files.values()))

    @property
    def name(self) -> str:
        return self.file.name.encode(errors="backslashreplace").decode()  # A path need not be valid text.


def find(paths: Paths, options: ReadOptions, split: Split = "all") -> list[Entry]:
    """Each recording once, in the order given. A folder's recordings are sorted by name."""
    finder = _Finder(options)
    entries = finder.entries(paths)
    finder.check_skipped(entries)
    if split == "all" or not (held_out := [entry for entry in entries if entry.held_out]):
        return entries
    if split == "test":
        having = {entry.folder for entry in held_out}
        chosen = [entry for entry in entries if entry.held_out or entry.folder not in having]
        if left_out := len(entries) - len(chosen):
            log.info(
                "Using the test split (%d recordings), not the training split (%d).", len(held_out), left_out
            )
        return chosen
    if len(held_out) == len(entries):
        raise InputError(
            f"All of these recordings, such as {held_out[0].name}, are in a test or validation split, "
            "which is never learned. If they are meant for training, give their own folder."
        )
    log.info("The test and validation splits (%d recordings) are not learned.", len(held_out))
    return [entry for entry in entries if not entry.held_out]


def as_list(paths: Paths) -> list[Path | str]:
    return [paths] if isinstance(paths, Path | str) else list(paths)


def has_test_split(paths: Paths) -> bool:
    """Whether any of these recordings are in a test or validation split."""
    return any(entry.held_out for entry in _Finder(ReadOptions()).entries(paths))


@dataclass(frozen=True)
class _Place:
    """Where a file was found."""

    file: File
    folder: str = ""  # The folder that was given, if any.
    classes: Parts = ()  # The folders from there down to the file, without splits.
    held_out: bool = False
    depth: int = 0  # How many folders lie between, splits included.


class _Finder:
    def __init__(self, options: ReadOptions) -> None:
        self._options, self._tree = options, Tree()
        self._labels_in = cache(partial(read_labels, self._tree))
        self._is_app_export = cache(partial(_is_app_export, self._tree))
        self._skipped: list[_Place] = []

    def entries(self, paths: Paths) -> list[Entry]:
        roots = as_list(paths)
        names = [Path(root).name.casefold() for root in roots]
        places: dict[tuple[str, str], _Place] = {}
        for root, name in zip(roots, names, strict=True):
            is_test_split = name in HELD_OUT and not TRAINING.isdisjoint(names)  # As `export/*` gives them.
            for place in self._places(root):
                place = replace(place, held_out=True) if is_test_split else place
                places.setdefault((place.file.real, place.file.member), place)
        if not places:
            raise InputError("No recordings were named; give a file or a folder.")
        groups = list(self._grouped(places.values()))
        recordings = Counter(group[0].file.parts[:-1] for group in groups)
        return [self._entry(group, recordings[group[0].file.parts[:-1]] == 1) for group in groups]

    def check_skipped(self, entries: list[Entry]) -> None:
        """Warn of files in other formats, and refuse to go on if a class would be lost with them."""
        if not self._skipped:
            return
        labels = {label_key(entry.labelling.label or "") for entry in entries}
        for place in self._skipped:
            label = (place.classes or place.file.parts[-1].split("."))[0]
            is_only_source = label_key(label) not in labels and (place.classes or len(labels) > 1)
            if is_only_source and _OTHER_RECORDINGS.fullmatch(place.file.suffix):
                raise InputError(
                    f"{place.file.name} is in a format that Cila does not read, so the class {label} "
                    "would be lost. Save it as CSV, or move it out of the folder."
                )
        log.warning(
            "Skipped, as copies or in other formats: %s.", listed([p.file.name for p in self._skipped])
        )

    def _places(self, given: Path | str) -> list[_Place]:
        root, files = self._tree.walk(given)
        if root is None:
            return [_Place(file) for file in files if file.suffix != ".labels"]
        files = [file for file in files if not self._is_note(file)]
        splits, present = Splits([file.parts[len(root) :] for file in files]), {file.parts for file in files}
        places: list[_Place] = []
        for file in files:
            path = file.parts[len(root) :]
            place = _Place(
                file, str(given), (*splits.other_folders(path),), splits.is_held_out(path), len(path) - 1
            )
            is_read = file.suffix in _RECORDINGS + _RECORDINGS_OR_NOTES and not _is_copy(file, present)
            (places if is_read else self._skipped).append(place)
        if not places:
            suffixes = ", ".join(sorted(_RECORDINGS + _RECORDINGS_OR_NOTES))
            raise InputError(f"{given} holds no recordings; Cila reads {suffixes}.")
        return places

    def _is_note(self, file: File) -> bool:
        folder, name = file.parts[:-1], file.parts[-1].lower()
        if folder[-1] == "meta" and self._is_app_export(folder[:-1]):
            return True
        return bool(_NOTES.fullmatch(name)) or (name in _APP_NOTES and self._is_app_export(folder))

    def _grouped(self, places: Iterable[_Place]) -> Iterable[list[_Place]]:
        """Files are joined if they are one app's export, or their paths differ only in the sensor."""
        places = list(places)
        with_sensors = {place.file.parts[:-1] for place in places if SENSOR.search(place.file.parts[-1])}
        groups: dict[object, list[_Place]] = defaultdict(list)
        for place in places:
            parts, key = place.file.parts, None
            if parts[:-1] in with_sensors and self._is_app_export(parts[:-1]) and place.file.suffix == ".csv":
                key = parts[:-1]
            elif SENSOR.search(near := "/".join(parts[-1 - max(1, place.depth) :])):
                key = (*parts[: -1 - max(1, place.depth)], _RATE.sub("", SENSOR.sub("*", near)), "")
            groups[key or place.file.name].append(place)
        for group in groups.values():
            yield from [group] if len(self._by_sensor(group)) == len(group) else ([each] for each in group)

    def _by_sensor(self, group: list[_Place]) -> dict[str, File]:
        if len(group) == 1:
            return {"": group[0].file}
        return {_sensor_name(p.file, self._is_app_export(p.file.parts[:-1])): p.file for p in group}

    def _entry(self, group: list[_Place], is_alone: bool) -> Entry:
        place, files = group[0], tuple(each.file for each in group)
        parts = place.file.parts
        classes = [name for name in place.classes if len(files) == 1 or not SENSOR.fullmatch(name)]
        above = (parts[:-up] for up in range(1, min(len(parts), place.depth + 3)))
        listing = next((found for folder in above if (found := self._labels_in(folder).get(parts))), None)
        # A test folder that was given by its own name is meant to be used.
        may_hold_out = place.folder and parts[-2 - place.depth].casefold() not in HELD_OUT
        held_out = place.held_out or bool(may_hold_out and listing and listing.category in HELD_OUT)
        is_export = is_alone and self._is_app_export(parts[:-1])
        labelling, by_name = self._labelling(files, classes, listing.label if listing else None, is_export)
        optional = bool(place.folder) and place.file.suffix in _RECORDINGS_OR_NOTES
        return Entry(self._by_sensor(group), labelling, optional, by_name, place.folder, held_out)

    def _labelling(
        self, files: tuple[File, ...], classes: list[str], stated: Labelling | None, is_export: bool
    ) -> tuple[Labelling, bool]:
        """The label, and whether it was guessed from the recording's name."""
        if self._options.label:
            return Labelling(self._options.label), False
        *folder, name = files[0].parts
        stem, parent = re.split(r"\.|_MetaWear_", name)[0], folder[-1]
        if len(files) > 1:
            stem = SENSOR.sub("", stem).strip("_- ")
        if not stem or is_export:  # The folder is named after the recording.
            name = stem = parent
            classes, by_name = classes[:-1], any(map(str.isdigit, parent))
        else:
            by_name = label_key(stem) != label_key(parent)
        pattern, insists = self._options.label_pattern, self._options.insists_on("label_pattern")
        if found := pattern and (insists or not (stated or classes)) and re.search(pattern, name):
            return Labelling(found[found.re.groups and 1]), False
        if insists:
            raise InputError(f"--label-pattern {pattern} finds no label in the name of {files[0].name}.")
        if stated:
            return stated, False
        if _UNLABELLED & {each.casefold() for each in (*classes, parent, stem)}:
            return Labelling(), False
        return (Labelling(classes[0]), False) if classes else (Labelling(stem), by_name)


def _sensor_name(file: File, is_in_app_export: bool) -> str:
    """The sensor that one of a recording's files is of, as its name or its folder says."""
    *folders, name = file.parts
    if found := SENSOR.search(name):
        return found[0]
    return name.split(".")[0] if is_in_app_export else next(filter(SENSOR.search, reversed(folders)), name)


def _is_app_export(tree: Tree, folder: Parts) -> bool:
    return bool(tree.find((*folder, "Metadata.csv")) or tree.find((*folder, "meta", "device.csv")))


def _is_copy(file: File, present: set[Parts]) -> bool:
    """Whether the same recording lies beside it as text, as `a.csv` does beside `a.csv.gz` or `a.xlsx`."""
    *folder, name = file.parts
    if name.endswith(".gz"):
        return (*folder, name.removesuffix(".gz")) in present
    is_converted = file.suffix in (*WORKBOOKS, ".parquet", ".npy", ".cbor")
    return is_converted and any(
        (*folder, name[: -len(file.suffix)] + end) in present for end in (".csv", ".json")
    )

"""Checks the labels that were guessed from the names of files, where takes can be mistaken for classes."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from cila.errors import InputError
from cila.labels import label_key
from cila.names import listed
from cila.reading.finding import Entry
from cila.signal import Segment

_NUMBERED = re.compile(r"(.*?)[\W_]*\d[\d\W_T]*")  # As in walk3, walk (3) and walk_2024-01-01T12.


def check_not_takes(named: Sequence[Entry]) -> None:
    """Refuse names such as open1, open2, shut1 and shut2, since each take would become a class."""
    by_folder: dict[tuple[str, str], set[str]] = defaultdict(set)
    by_stem: dict[str, set[str]] = defaultdict(set)
    for entry in named:
        label = entry.labelling.label or ""
        if entry.folder:
            by_folder[entry.folder, re.sub(r"\d+", "", label)].add(label)
        if numbered := _NUMBERED.fullmatch(label):
            by_stem[numbered[1].casefold()].add(label)
    folders = list(dict.fromkeys(folder for (folder, _), labels in by_folder.items() if len(labels) > 1))
    if len(folders) > 1:
        raise InputError(
            f"{folders[0]} and {folders[1]} hold numbered files. If each folder is a class, give the folder "
            f"above them; if each file is, give the files, as in {Path(folders[0], '*')}."
        )
    takes = max(map(sorted, by_stem.values()), key=len, default=[])
    if len(by_stem) > 1 and len(takes) > 1:
        pattern = r"^[^_]+" if "_" in takes[0] else r"^\D*[^\W\d]"
        example = re.search(pattern, takes[0])
        raise InputError(
            f"{takes[0]} and {takes[1]} could be two classes, or two takes of one. Say where the label "
            f"is in a file's name: --label-pattern '{pattern}' gives {example[0] if example else 'none'}, "
            f"and '^[^.]+' gives {takes[0]}."
        )


def check_not_one_class(
    paths: Sequence[Path | str], segments: Sequence[Segment], known: Collection[str]
) -> None:
    """Refuse a folder whose files became classes of their own, if it looks like the folder of one class."""
    keys = set(map(label_key, known))
    for folder in filter(Path.is_dir, map(Path, paths)):
        files = {Path(each.source): label_key(each.label or "") for each in segments}
        names = {
            file.name: label
            for file, label in files.items()
            if file.parent == folder and label == label_key(file.name.split(".")[0])
        }
        if not (labels := set(names.values())) or labels & keys:
            continue
        own = folder.resolve()
        beside = [each for each in own.parent.glob("[!.]*/") if each != own]
        if (
            (all(map(_NUMBERED.fullmatch, labels)) and _stems(labels).isdisjoint(_stems(keys)))
            or any(label_key(each.name) in keys for each in (own, *beside))
            or (
                not _NUMBERED.fullmatch(own.name)
                and any((each / n).exists() for each in beside for n in names)
            )
        ):
            option = f"--label {shlex.quote(own.name)}"
            if known and label_key(own.name) not in keys:
                option = f"--label and a class that is known ({listed([*known])}), or {option} for a new one"
            raise InputError(
                f"Each file in {folder} would become a class: {listed(sorted(labels))}. If they are all of "
                f"one class, give {option}. If each file is a class, give {folder / '*'}."
            )


def _stems(labels: Collection[str]) -> set[str]:
    """What comes before the number, in those labels that end in one."""
    return {found[1] for found in map(_NUMBERED.fullmatch, labels) if found}


def file_name_warning(named: Sequence[Entry], recordings: int) -> str | None:
    """A warning that file names became labels, since `data/walk data/run` looks like two classes."""
    names = list(dict.fromkeys(entry.labelling.label or "" for entry in named))
    if not names or recordings < 2:
        return None
    return (
        f"These classes come from the names of files: {listed(names)}. If that is not meant, give "
        "--label NAME for one class, --label-pattern, or the folder above a folder for each class."
    )

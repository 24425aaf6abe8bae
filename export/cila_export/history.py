"""The last few states of a folder, for `cila undo`. A caller holds the folder's lock."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cila.errors import StateError
from cila_export import stored

if TYPE_CHECKING:
    from cila_export.state import State

KEPT_STEPS = 5
_EARLIER = re.compile(r"before-step-(\d+)\.safetensors")


def commit(state: "State", folder: Path, description: str) -> None:
    """Save `state`, and keep the one that it replaces. `description` says what the step did."""
    earlier, current = _earlier(folder), folder / stored.FILE_NAME
    step = 1
    if current.exists():
        step = max(state.notes.step, *earlier, 1) + 1
        earlier[step] = folder / f"before-step-{step}.safetensors"
        earlier[step].hardlink_to(current)
    replace(state, notes=replace(state.notes, step=step, description=description)).save(folder)
    for number in sorted(earlier)[:-KEPT_STEPS]:
        earlier[number].unlink()


def undo(folder: Path) -> str:
    """Take back the last step, and say what it had done. With the first step, the state goes too."""
    current, earlier = folder / stored.FILE_NAME, _earlier(folder)
    try:
        notes = stored.read(folder)[0].notes
    except StateError:
        if not earlier:
            raise
        notes = stored.Notes(description="left a state that cannot be read")
    if earlier:
        stored.read_file(newest := earlier[max(earlier)])  # A damaged one must not replace a whole one.
        newest.replace(current)
        newest.unlink(missing_ok=True)  # After a crash within `commit`, both names are of one file.
    elif notes.step == 1:
        current.unlink()
    else:
        raise StateError(f"{folder} keeps no earlier step; at most the last {KEPT_STEPS} can be taken back.")
    return notes.description


def steps_to_undo(folder: Path) -> int:
    return len(_earlier(folder))


def limit_windows(folder: Path, most: int) -> None:
    """Hold the earlier states to the bound on raw windows too."""
    _filter_windows(folder, lambda _, classes: np.arange(len(classes)) < most)


def erase_other_classes(folder: Path, still_known: Collection[str]) -> None:
    """Drop the earlier states' raw windows of all other classes: a removed one may have had several names.

    A class that an undo brings back still has its prototype, and so is still recognised.
    """
    _filter_windows(folder, lambda labels, classes: np.isin(np.array(labels)[classes], list(still_known)))


def _filter_windows(folder: Path, keep: Callable[[tuple[str, ...], NDArray[Any]], NDArray[np.bool]]) -> None:
    for path in _earlier(folder).values():
        header, arrays, snapshot = stored.read_file(path)
        if "replay.classes" in arrays and not (kept := keep(header.labels, arrays["replay.classes"])).all():
            replay = {name: each[kept] for name, each in arrays.items() if name.startswith("replay.")}
            stored.write_file(path, header, arrays | replay, snapshot)


def _earlier(folder: Path) -> dict[int, Path]:
    return {int(found[1]): path for path in folder.glob("*") if (found := _EARLIER.fullmatch(path.name))}

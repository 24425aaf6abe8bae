"""What the commands do to a state's folder: `learn`, `export`, `classes` and `undo`."""

from pathlib import Path
from typing import TYPE_CHECKING

from cila.class_edits import checked_edit
from cila.compatibility import mismatch
from cila.errors import InputError, StateError
from cila.files import locked
from cila.names import listed
from cila.reading import gather
from cila.reading.finding import Paths
from cila_export import history, stored
from cila_train.settings import Settings

if TYPE_CHECKING:
    from cila_export.state import Report


def learn(
    paths: Paths,
    state: Path | str,
    *,
    kind: str | None = None,
    window: int | None = None,
    rate_hz: float | None = None,
    replay_windows: int | None = None,
    seed: int | None = None,
) -> "Report":
    """One increment on the recordings at `paths`. The first call creates the folder `state`.

    `kind`, `window` and `seed` belong to that first call. `replay_windows` caps the raw windows kept.
    """
    folder = Path(state)
    before = stored.read(folder)[0] if stored.exists(folder) else None
    if before:
        for name, given, kept in (
            ("kind", kind, before.signal.kind),
            ("window", window, before.signal.window),
            ("seed", seed, before.settings.seed),
        ):
            if given not in (None, kept):
                raise InputError(
                    f"{folder} has a {name} of {kept}, not {given}; for that, start a new state."
                )
    signal, segments = gather(
        paths, before.signal if before else None, window=window, rate_hz=rate_hz, kind=kind
    )

    from cila_export.state import State  # Only now, so that bad input is refused before torch has loaded.

    with locked(folder):
        current = State.load(folder) if stored.exists(folder) else State.new(signal, Settings(seed=seed or 0))
        if mismatch(signal, current.signal):
            raise StateError(f"Another command has just made {folder} for other recordings; try again.")
        if replay_windows is not None:
            current = current.limited(replay_windows)
        current, report = current.learned(segments)
        history.commit(
            current, folder, f"learned {listed(sorted({it.label for it in segments if it.label}))}"
        )
        if replay_windows is not None:
            history.limit_windows(folder, replay_windows)
    return report


def export(path: Path | str, state: Path | str) -> None:
    """Write the state's current snapshot to the ONNX file `path`."""
    stored.read(Path(state))[2].save(path)


def edit_class(state: Path | str, old: str, new: str | None, *, merge: bool = False) -> str:
    """Rename the class `old`, or `merge` it into `new`, or with None remove it. Says what was done."""
    folder = Path(state)
    stored.read(folder)  # So that a mistyped folder is refused before torch loads, and is not made.

    from cila_export.edits import edited
    from cila_export.state import State

    with locked(folder):
        current = State.load(folder)
        description = checked_edit(current.labels, old, new, merge=merge)
        history.commit(current := edited(current, old, new), folder, description)
        if new is None:
            history.erase_other_classes(folder, current.labels)
    return description


def undo(state: Path | str) -> str:
    """Take back the last `learn` or edit, and say what it had done."""
    if not (folder := Path(state)).is_dir():
        stored.read(folder)
    with locked(folder):
        return history.undo(folder)

"""What the commands do to a state's folder: `learn`, `export`, `classes` and `undo`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cila.class_edits import checked_edit
from cila.compatibility import mismatch
from cila.errors import InputError, StateError
from cila.files import locked
from cila.head import Head
from cila.names import listed
from cila.reading import ReadOptions
from cila.reading.finding import Paths
from cila.signal import window_samples
from cila_export import history, stored
from cila_export.increment import read_increment
from cila_train.settings import Settings

if TYPE_CHECKING:
    from cila_export.checking import Outcome
    from cila_export.window_choice import Comparison


def learn(
    paths: Paths,
    state: Path | str,
    *,
    kind: str | None = None,
    window: int | str | None = None,
    rate_hz: float | None = None,
    replay_windows: int | None = None,
    steps: int | None = None,
    small: bool = False,
    seed: int | None = None,
    options: ReadOptions | None = None,
    check: bool = True,
    force: bool = False,
) -> "Outcome":
    """One increment on the recordings at `paths`. The first call creates the folder `state`.

    `kind`, `window`, `steps`, `small` and `seed` belong to that first call.
    `replay_windows` caps the raw windows kept. `check` and `force` are as in `Model.learn`.
    """
    folder = Path(state)
    before = stored.read(folder)[0] if stored.exists(folder) else None
    if before:
        for name, given, kept in (
            ("kind", kind, before.signal.kind),
            ("window", window and window_samples(window, before.signal.rate_hz), before.signal.window),
            ("step count", steps, before.settings.steps),
            ("seed", seed, before.settings.seed),
        ):
            if given not in (None, kept):
                raise InputError(
                    f"{folder} has a {name} of {kept}, not {given}; for that, start a new state."
                )
        if small and not before.settings.small:
            raise InputError(f"{folder} has the usual network; for the small one, start a new state.")
    options = (options or ReadOptions()).over(before.notes.options if before else ReadOptions())
    signal, labels = (before.signal, before.labels) if before else (None, ())
    increment = read_increment(paths, signal, labels, options, kind=kind, window=window, rate_hz=rate_hz)

    # Only now, so that bad input is refused before torch has loaded.
    from cila_export.checking import learn_recordings
    from cila_export.state import State

    with locked(folder):
        settings = _new_settings(seed, steps, small)
        current = State.load(folder) if stored.exists(folder) else State.new(increment.signal, settings)
        if mismatch(increment.signal, current.signal):
            raise StateError(f"Another command has just made {folder} for other recordings; try again.")
        limited = current if replay_windows is None else current.limited(replay_windows)
        after, outcome = learn_recordings(limited, increment, paths, rate_hz, check=check, force=force)
        if after is not current:
            learned = listed(sorted({each.label or "unlabelled windows" for each in increment.segments}))
            history.commit(after, folder, f"learned {learned}")
        if replay_windows is not None:
            history.limit_windows(folder, replay_windows)
    return outcome


def try_windows(
    paths: Paths,
    windows: Sequence[int | str] = (),
    *,
    kind: str | None = None,
    rate_hz: float | None = None,
    steps: int | None = None,
    small: bool = False,
    seed: int | None = None,
    options: ReadOptions | None = None,
) -> "Comparison":
    """Try each of `windows`, or some around the default, on held-out recordings. Nothing is stored."""
    increment = read_increment(
        paths, None, (), options or ReadOptions(), kind=kind, window=None, rate_hz=rate_hz
    )
    lengths = [window_samples(window, increment.signal.rate_hz) for window in windows]

    from cila_export.window_choice import compare_windows

    return compare_windows(increment.segments, increment.signal, lengths, _new_settings(seed, steps, small))


def _new_settings(seed: int | None, steps: int | None, small: bool) -> Settings:
    settings = Settings(seed=seed or 0, small=small)
    return settings if steps is None else replace(settings, steps=steps)


def export(path: Path | str, state: Path | str, head: Path | str | None = None) -> None:
    """Write the state's current snapshot to the ONNX file `path`, with what any `head` was taught."""
    snapshot = stored.read(Path(state))[2]
    if head:
        from cila_export.with_head import with_head  # It needs onnx, which a device's install lacks.

        snapshot = with_head(Head.load(head, snapshot))
    snapshot.save(path)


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

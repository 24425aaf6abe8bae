"""`learn` and `export`, from files."""

from pathlib import Path
from typing import TYPE_CHECKING

from cila.errors import InputError, StateError
from cila.files import locked
from cila.reading import gather
from cila.reading.finding import Paths
from cila_export import stored
from cila_train.settings import Settings

if TYPE_CHECKING:
    from cila_export.model import Report


def learn(
    paths: Paths,
    state: Path | str,
    *,
    window: int | None = None,
    rate_hz: float | None = None,
    replay_windows: int | None = None,
    seed: int | None = None,
) -> "Report":
    """One increment on the recordings at `paths`. The first call creates the folder `state`.

    `window` and `seed` belong to that first call. `replay_windows` caps the raw windows that it keeps.
    """
    folder = Path(state)
    before = stored.read(folder)[0] if stored.exists(folder) else None
    if before:
        for name, given, kept in (
            ("window", window, before.signal.window),
            ("seed", seed, before.settings.seed),
        ):
            if given not in (None, kept):
                raise InputError(
                    f"{folder} has a {name} of {kept}, not {given}; for that, start a new state."
                )
    signal, segments = gather(paths, before.signal if before else None, window=window, rate_hz=rate_hz)

    from cila_export.model import Model  # Only now, so that bad input is refused before torch has loaded.

    with locked(folder):
        current = Model.load(folder) if stored.exists(folder) else Model.new(signal, Settings(seed=seed or 0))
        if current.signal != signal:
            raise StateError(f"Another command has just made {folder} for other recordings; try again.")
        if replay_windows is not None:
            current.limit_replay(replay_windows)
        report = current.learn(segments)
        current.save(folder)
    return report


def export(path: Path | str, state: Path | str) -> None:
    """Write the state's current snapshot to the ONNX file `path`."""
    stored.read(Path(state))[2].save(path)

"""Moving a damaged file out of a running device's way, without destroying it."""

import itertools
from pathlib import Path


def set_aside(path: Path) -> Path:
    """Rename `path` to the first free name of the form NAME.damaged-1, and return that."""
    names = (path.with_name(f"{path.name}.damaged-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))

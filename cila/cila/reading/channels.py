"""Chooses and names the channels of a recording, by the options and the model."""

from collections.abc import Sequence
from dataclasses import replace

from cila.errors import InputError
from cila.names import listed, name_key, numbered
from cila.reading.layout import Column
from cila.reading.options import Hints


def find_column(columns: Sequence[Column], reference: str, *, named: bool, given: bool) -> Column | None:
    """The column with a heading or a number. A remembered number says nothing of a file with headings."""
    for column in columns if named else ():
        if name_key(reference) in {name_key(column.name), name_key(column.name + column.unit)} - {""}:
            return column
    position = int(reference) - 1 if reference.isdecimal() and (given or not named) else -1
    return next((column for column in columns if column.index == position), None)


def described(columns: Sequence[Column], named: bool) -> str:
    """A clause for a message about a column that is not there."""
    return (
        f"its columns are {listed([c.name for c in columns])}" if named else f"it has {len(columns)} columns"
    )


def choose_channels(
    columns: Sequence[Column], usual: Sequence[Column], hints: Hints, *, named: bool = True
) -> tuple[Column, ...]:
    """The channels among `columns`: those that the options or the model name, or else the `usual` ones."""
    channels = _by_options(columns, usual, hints, named)
    if channels is None and named and hints.signal:
        # Other columns are left out, so that a blank in one of them rejects no line.
        keys = set(map(name_key, hints.signal.channels))
        wanted = [column for column in columns if name_key(column.name) in keys]
        channels = wanted if len(wanted) == len(keys) else None
    if channels is None:
        channels = usual if named else _renamed(usual, numbered(len(usual)))
    if not (units := hints.options.units):
        return tuple(channels)
    if len(units) not in (1, len(channels)):
        raise InputError(f"it has {len(channels)} channels, but --units names {len(units)}.")
    return tuple(replace(column, unit=units[index % len(units)]) for index, column in enumerate(channels))


def _by_options(
    columns: Sequence[Column], usual: Sequence[Column], hints: Hints, named: bool
) -> Sequence[Column] | None:
    if not (items := hints.options.channels):
        return None
    given = hints.options.insists_on("channels")
    names, _, references = zip(*(item.rpartition("=") for item in items), strict=True)
    found = [find_column(columns, reference.strip(), named=named, given=given) for reference in references]
    chosen = [column for column in found if column]
    if len(chosen) == len(items):
        own = [column.name for column in chosen] if named else numbered(len(chosen))
        return _renamed(chosen, [name.strip() or other for name, other in zip(names, own, strict=True)])
    are_new_names = not chosen and not any(names) and not any(map(str.isdecimal, references))
    if are_new_names and len(items) == len(usual) and (given or not named):
        return _renamed(usual, items)
    if not given:
        return None
    if are_new_names:
        raise InputError(f"it has {len(usual)} channels, but --channels names {len(items)}.")
    missing = [reference for reference, column in zip(references, found, strict=True) if not column]
    raise InputError(f"--channels names {listed(missing)}, but {described(columns, named)}.")


def _renamed(columns: Sequence[Column], names: Sequence[str]) -> list[Column]:
    return [replace(column, name=name) for column, name in zip(columns, names, strict=True)]

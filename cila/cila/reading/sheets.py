"""Turns Excel, Parquet and NumPy files into lines of CSV, so that they are read by the same rules as text.

Each library is imported only when a file needs it, which keeps a runner small.
"""

import csv
import io
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile, is_zipfile

import numpy as np

from cila.errors import InputError
from cila.reading.files import MAX_WHOLE_BYTES, File, check_unpacked
from cila.reading.layout import BREAK
from cila.reading.text import CHUNK_LINES, NoTableError

if TYPE_CHECKING:
    import polars as pl

WORKBOOKS = ".xlsx", ".xlsm", ".xls", ".ods"
_CHUNK_VALUES = 200_000


def workbook_sheets(file: File) -> dict[str, list[str]]:
    """The lines of each sheet, by its name."""
    from python_calamine import CalamineError, CalamineWorkbook

    data = io.BytesIO(file.read(MAX_WHOLE_BYTES, "a workbook"))
    if is_zipfile(data):
        check_unpacked(sum(each.file_size for each in ZipFile(data).infolist()), MAX_WHOLE_BYTES)
    data.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(data)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"it cannot be read as a workbook ({error}); save it as CSV.") from error
    return {name: _csv_lines(rows) for name, rows in sheets.items()}


def _csv_lines(rows: list[list[Any]]) -> list[str]:
    def text(cell: object) -> str:
        if isinstance(cell, timedelta):
            cell = cell.total_seconds()
        return repr(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split())

    if max(map(len, rows), default=0) == 1:  # Excel leaves a CSV of another locale in one column.
        return [text(cell) for row in rows for cell in row]
    writer = csv.writer(lines := io.StringIO(), lineterminator="\n")
    writer.writerows(map(text, row) for row in rows)
    return lines.getvalue().splitlines()


def parquet_chunks(file: File) -> Iterator[list[str]]:
    import polars as pl

    data = file.read(MAX_WHOLE_BYTES, "Parquet")
    try:
        table = pl.scan_parquet(data)
        schema = table.collect_schema()
        check_unpacked(8 * len(schema) * table.select(pl.len()).collect().item())
        flat = table.select(
            name for name, kind in schema.items() if not kind.is_nested() and kind != pl.Binary
        )
        yield from _frame_chunks(
            flat.with_columns(pl.col(pl.Duration).dt.total_nanoseconds() / 1e9).collect()
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError("it cannot be read as Parquet; export it again.") from error


def array_chunks(file: File) -> Iterator[list[str]]:
    """An array is (time,), (time, channels) or (windows, time, channels), or has its channels first."""
    import polars as pl

    data = io.BytesIO(file.read(MAX_WHOLE_BYTES, "a NumPy array"))
    try:
        array = np.lib.format.read_array(data, allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise InputError("it is not a NumPy array of numbers; save it again with numpy.save.") from error
    if array.dtype.names and array.ndim == 1:
        yield from _frame_chunks(pl.DataFrame({name: array[name].tolist() for name in array.dtype.names}))
        return
    if array.dtype.kind not in "iuf" or not 0 < array.ndim <= 3 or not array.size:
        raise NoTableError(
            f"it is an array of {array.dtype}, shaped {array.shape}; save it as (time, channels)."
        )
    array = array[:, None] if array.ndim == 1 else array
    length, width = array.shape[-2:]
    if length < width and (array.ndim == 3 or length <= 16):
        array, length = array.swapaxes(-1, -2), width
    values = array.reshape(-1, array.shape[-1]).astype(array.dtype.newbyteorder("="))
    done = 0
    for lines in _frame_chunks(pl.from_numpy(values, orient="row"), header=False):
        for start in reversed(range(-done % length, len(lines), length)) if array.ndim == 3 else ():
            lines.insert(start, BREAK)
        done += len(lines) - lines.count(BREAK)
        yield lines


def _frame_chunks(frame: "pl.DataFrame", header: bool = True) -> Iterator[list[str]]:
    for part in frame.iter_slices(min(CHUNK_LINES, max(500, _CHUNK_VALUES // max(1, frame.width)))):
        yield part.write_csv(include_header=header).removesuffix("\n").split("\n")
        header = False

"""Excel workbooks (xlsx)."""

import datetime
import warnings
import zipfile
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.store.interpret.options import Reading
from perfkit.store.interpret.table import Table, find, listed
from perfkit.store.readers.grid import Row, find_header, to_table

MAX_UNPACKED = 200 * 2**20


def read(path: Path, reading: Reading) -> Table:
    sheets = _sheets(path)
    if reading.sheet:
        names = [find(reading.sheet, sheets, "sheet")]
    else:
        names = [name for name in sheets if find_header(sheets[name], reading.ranks_column)[1]]
        names = names or [name for name in sheets if sheets[name]] or list(sheets)[:1]
    if len(names) != 1:
        raise PerfkitError(f"it has tables on the sheets {listed(names)}. Choose one with --sheet.")
    table = to_table(sheets[names[0]], reading.ranks_column)
    table.title += f"\n{names[0]}"
    if len(sheets) > 1:
        table.notes.append(f"Read the sheet {names[0]!r}.")
    return table


def _sheets(path: Path) -> dict[str, list[Row]]:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED:
                raise ValueError(f"it unpacks to over {MAX_UNPACKED // 2**20} MiB")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {sheet.title: _rows(sheet) for sheet in book.worksheets}
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError, OSError) as error:
        raise PerfkitError(f"it cannot be read as xlsx ({error}). Save it as CSV.") from error


def _rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some programs record them wrongly
    rows = []
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = list(map(_text, values))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(number, cells))
    return rows


def _text(value: object) -> str:
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():f} s"
    return "" if value is None else str(value).strip()

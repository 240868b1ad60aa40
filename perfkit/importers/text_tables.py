"""Text tables: cells parted by commas, semicolons, tabs, bars or blanks."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from perfkit.errors import PerfkitError
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables.cells import ERRORS, is_numeric
from perfkit.importers.tables.grid import to_table
from perfkit.importers.tables.header import HEAD, Row, find_header
from perfkit.importers.tables.table import RawTable

_ALIGNED = {
    # A unit stays with its number or its heading.
    " ": re.compile(
        r'"([^"]*)"|(\S+(?: [(\[]\D[^\s)\]]*[)\]]| (?<=\d )(?:[nuµm]?s|min|h)(?!\S))?)'
    ),
    "  ": re.compile(r'"([^"]*)"|(\S+(?: \S+)*)'),
}
_NOT_A_RULE = re.compile(r"[^-=:+|_*,;\s]")


def read(text: str, options: ImportOptions) -> RawTable:
    head = "\n".join(text.split("\n", 5 * HEAD)[: 5 * HEAD])
    scores = {s: _score(head, s, options) for s in ["\t", ";", "|", ",", *_ALIGNED]}
    separator = max(scores, key=scores.__getitem__)
    table = to_table(list(_rows(text, separator)), options.ranks_column, separator in _ALIGNED)
    table.semicolons = separator == ";"
    return table


def _score(text: str, separator: str, options: ImportOptions) -> tuple[bool, int]:
    """Whether the separator brings out a header, and how many numbers then have a heading."""
    rows: list[Row] = []
    with suppress(PerfkitError):
        rows.extend(islice(_rows(text, separator), HEAD))
    position, sure = find_header(rows, options.ranks_column)
    if position is None:
        return False, sum(is_numeric(cell) for row in rows for cell in row.cells)
    heading = rows[position].cells
    body = rows[position + 1 : position + 30]
    if separator in _ALIGNED:
        body = [row for row in body if len(row.cells) == len(heading)]
    pairs = (pair for row in body for pair in zip(heading, row.cells, strict=False))
    return sure, sum(is_numeric(cell) for name, cell in pairs if name)


def _rows(text: str, separator: str) -> Iterator[Row]:
    rows = (_aligned if separator in _ALIGNED else _quoted)(text, separator)
    return (row for row in rows if _NOT_A_RULE.search("".join(row.cells)))


def _aligned(text: str, separator: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text), 1):
        comment = line.lstrip().startswith(("#", "%", "//"))
        # Headings may be numbered, as in "# (1) ranks (2) time".
        line = re.sub(r"^\s*[#%/]+|(?<!\S)\(\d+\)", " ", line) if comment else line.split(" # ")[0]
        yield Row(number, [a or b for a, b in _ALIGNED[separator].findall(line)], comment)


def _quoted(text: str, separator: str) -> Iterator[Row]:
    lines = text.split("\n")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            comment = lines[number - 1].lstrip()[:1] == "#" and cells[0].lower() not in ERRORS
            if comment:
                cells[0] = cells[0].strip().lstrip("#")
            if (
                reader.line_num > number
                and "".join(lines[number - 1 : reader.line_num]).count('"') % 2
            ):
                raise csv.Error("a quote is never closed")
            yield Row(number, [cell.strip() for cell in cells], comment)
            number = reader.line_num + 1
    except csv.Error as error:
        raise PerfkitError(f"line {number}: {error}. Check the quotes on that line.") from None

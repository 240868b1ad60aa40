"""How far a workbook's sheets reach. Calamine sets memory aside for empty cells too."""

import re
from collections.abc import Iterator
from zipfile import ZipFile

from perfkit.errors import PerfkitError

MAX_UNPACKED, MAX_CELLS = 200 * 2**20, 20_000_000
_FILLED = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>(?!</)')
_WIDE = re.compile(rb' r="(?:[T-Z]|[A-Z]{2})')  # a narrower sheet cannot pass the limit
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table(|-row|-cell)(\s[^<>]*|/?)>")
_ODS_REPEATS = re.compile(rb'-repeated="(\d{1,9})"')


def refuse_vast(book: ZipFile) -> None:
    if sum(part.file_size for part in book.infolist()) > MAX_UNPACKED:
        raise PerfkitError(f"it unpacks to over {MAX_UNPACKED >> 20} MiB. Save it as CSV.")
    for rows, columns in _extents(book):
        if rows * columns > MAX_CELLS:
            raise PerfkitError(
                f"a sheet reaches row {rows:,} and column {columns:,}, which makes over "
                f"{MAX_CELLS:,} cells. Delete any stray cell far from its table."
            )


def _extents(book: ZipFile) -> Iterator[tuple[int, int]]:
    """By the cells that hold something: a sheet's stated dimension counts formatted ones too."""
    for name in book.namelist():
        if name == "content.xml":
            yield from _ods_extents(book.read(name))
        elif name.startswith("xl/worksheets/"):
            sheet = book.read(name)
            if _WIDE.search(sheet) and (cells := _FILLED.findall(sheet)):
                columns = map(_column_number, {column for column, _ in cells})
                yield max(int(row) for _, row in cells), max(columns)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _ods_extents(content: bytes) -> Iterator[tuple[int, int]]:
    """Up to each filled cell. Rows and cells have no address, only a count of repeats."""
    row = column = widest = 0
    for tag in _ODS_TAG.finditer(content):
        repeats = int(found[1]) if (found := _ODS_REPEATS.search(tag[2])) else 1
        if not tag[1]:
            row = widest = 0
        elif tag[1] == b"-row":
            row, column = row + repeats, 0
        else:
            column += repeats
            if b"value-type" in tag[2]:
                widest = max(widest, column)
                yield row, widest

"""Finds the table in rows of cells: its title, its header and its data."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers.tables import header
from perfkit.importers.tables.arrangement import stacked, upright
from perfkit.importers.tables.cells import BLANK, count_of, is_numeric
from perfkit.importers.tables.header import MAX_COLUMNS, Row, find_header
from perfkit.importers.tables.headings import key, scale_unit, vocabulary
from perfkit.importers.tables.table import RawTable, on_lines
from perfkit.store.export import FORMULA

_SUMMARIES = vocabulary(
    "total totals sum subtotal grandtotal mean average avg median min max std stdev stddev sd"
)


def to_table(rows: Sequence[Row], scale: str | None, aligned: bool = False) -> RawTable:
    """`aligned` cells are parted by blanks, so that an empty one would shift the others."""
    rows = upright(rows)
    position, _ = find_header(rows, scale)
    if position is not None and not aligned:
        rows = stacked(rows, position)
        position, _ = find_header(rows, scale)
    if position is None:
        start = next((i for i, row in enumerate(rows) if _is_data(row)), None)
        if start is None:
            raise PerfkitError(
                "it holds no table of timings. Give one with a header such as ranks,seconds and "
                "a row for each run."
            )
        heading, above, body = [""] * len(rows[start].cells), rows[:start], rows[start:]
    else:
        heading, above, body = rows[position].cells, rows[:position], rows[position + 1 :]
    if len(heading) > MAX_COLUMNS:
        raise PerfkitError(f"it has over {MAX_COLUMNS:,} columns. Give each run a row.")
    headers = [heading]
    if len(body) > 1 and header.continues_header(body[0], heading):
        headers.append(body[0].cells)
        heading, body = header.joined(*headers), body[1:]
    elif above and not aligned:
        heading = header.grouped(above[-1].cells, heading)
    names = header.column_names(heading)

    title = [" ".join(filter(None, row.cells)) for row in above]
    table = _data(body, headers, names, title[-1] if title else "", aligned)
    table.title = "\n".join(title)
    if position is None and len(names) == 2:
        table.cells = table.cells.rename(columns={"1": "ranks", "2": "time"})
        table.notes.append("The table has no header: its two columns are read as ranks and time.")
    return table


def _data(
    body: Sequence[Row], headers: list[list[str]], names: list[str], section: str, aligned: bool
) -> RawTable:
    width = len(names)
    lines, data, sections, skipped = [], [], [], []
    titled = False
    firsts = Counter([cells[0] or next(filter(None, cells)) for _, cells, _ in body])
    for line, cells, comment in body:
        if comment and key(names[0]) == "series" and len(cells) == width and not aligned:
            cells, comment = [f"#{cells[0]}", *cells[1:]], False
        if cells in headers:
            titled = True
            continue
        if comment or len(cells) != width or not all(cells) or cells[0].lower() in _SUMMARIES:
            filled = [cell for cell in cells if cell]
            numbers = sum(map(is_numeric, filled))
            if comment or (len(filled) == 1 and not numbers):
                if len(headers) > 1 and header.gives_unit(cells, headers[0]):
                    raise PerfkitError(
                        f"line {line:.0f} gives a table a unit of its own, {filled[0]!r}. Give "
                        "the tables the same headings, or a file each."
                    )
                section = section if numbers > 1 else " ".join(filled)
                titled = titled or not line or (line > body[0].line and not comment)
                skipped.append(line)
                continue
            if aligned and not is_numeric(cells[0]) and not numbers:
                skipped.append(line)
                continue
            if key(filled[0]) in _SUMMARIES and not (
                firsts[filled[0]] > 1 and _counts_scale(cells, names)
            ):
                skipped.append(line)
                continue
            if any(cells[width:]) or (aligned and len(cells) < width and numbers > 1):
                raise PerfkitError(
                    f"line {line:.0f} has {len(cells)} cells and the header has {width}. Put "
                    "quotes around any cell that holds the separator, and NA in any that is empty."
                )
            cells = [*cells, *[""] * width][:width]
        lines.append(line)
        data.append(cells)
        sections.append(section)

    frame = pd.DataFrame(data, pd.Index(lines, name="line"), names, dtype=object)
    for name in names:
        values = frame[name].tolist()
        if guarded := {v: v[1:] for v in values if v[:1] == "'" and FORMULA.match(v)}:
            frame[name] = pd.Series([guarded.get(v, v) for v in values], lines, object)
        if all(value.lower() in BLANK for value in values):
            del frame[name]
    titles = list(dict.fromkeys(sections))
    if len(titles) > 1 and all(titles) and "section" not in names:
        frame["section"] = pd.Series(sections, lines, object)
    skipped = [line for line in skipped if line]
    notes = [f"Passed over a title, comment or summary on {on_lines(skipped)}."] if skipped else []
    return RawTable(frame, notes=notes, sections=titles, titled=titled)


def _counts_scale(cells: list[str], names: list[str]) -> bool:
    """Whether a row that starts with "total" is a measurement, of a timer with that name."""
    first = next(position for position, cell in enumerate(cells) if cell)
    return len(cells) == len(names) and any(
        scale_unit(name) and count_of(cell) and not scale_unit(names[first])
        for name, cell in zip(names, cells, strict=True)
    )


def _is_data(row: Row) -> bool:
    return not row.comment and sum(map(is_numeric, row.cells)) >= 2

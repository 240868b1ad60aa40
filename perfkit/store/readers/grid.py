"""Finds the table in rows of cells: its title, its header and its data."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.store.export import FORMULA
from perfkit.store.interpret.cells import BLANK, count_of, is_numeric
from perfkit.store.interpret.names import SECONDS_IN, key, scale_unit, vocabulary
from perfkit.store.interpret.table import Table, on_lines

HEAD = 200
"""The header is sought in this many rows."""
MAX_COLUMNS = 2000
_SUMMARIES = vocabulary("total totals sum subtotal grandtotal mean average avg median min max")


class Row(NamedTuple):
    line: int
    cells: list[str]
    comment: bool = False


def find_header(rows: Sequence[Row], scale: str | None) -> tuple[int | None, bool]:
    """The header's position, and whether it names the scale with a count beneath."""
    head = rows[:HEAD]
    scale = None if scale and scale.isdigit() else scale  # a column's number is in no header
    for position in range(len(head) - 1):
        cells = head[position].cells
        below = [row for row in head[position + 1 :] if not row.comment][:3]
        if sum(map(bool, cells)) < 2 or len(cells) > MAX_COLUMNS:
            continue
        for column, name in enumerate(cells):
            if key(name) == key(scale) if scale else scale_unit(name):
                under = (row.cells[column] for row in below if column < len(row.cells))
                if any(map(count_of, under)) and not _heads_better(head, position, scale):
                    return position, True
    for position, row in enumerate(head):
        if not row.comment and sum(map(is_numeric, row.cells)) >= 2:
            above = head[position - 1] if position else None
            fits = above and sum(map(bool, above.cells)) >= max(2, sum(map(bool, row.cells)) - 1)
            fits = fits and above and (not above.comment or len(above.cells) == len(row.cells))
            return (position - 1 if fits else None), False
    return None, False


def _heads_better(rows: Sequence[Row], position: int, scale: str | None) -> bool:
    """Whether a later row, still above the data, names the scale too: this one is then a title."""
    for row in rows[position + 1 :]:
        if sum(map(bool, row.cells)) > 1 and any(
            key(name) == key(scale) if scale else scale_unit(name) for name in row.cells
        ):
            if not any(map(is_numeric, row.cells)):
                first = rows[position]
                return not row.comment or first.comment or any(map(is_numeric, first.cells))
        elif not row.comment and any(map(is_numeric, row.cells)):
            return False
    return False


def to_table(rows: Sequence[Row], scale: str | None, aligned: bool = False) -> Table:
    """`aligned` cells are parted by blanks, so that an empty one would shift the others."""
    rows = _upright(rows)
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
    names = _names(heading)
    if len(body) > 1 and _is_units(body[0]):
        units = dict(enumerate(cell.strip("()[]") for cell in body[0].cells))
        names = [
            f"{name} ({units[i]})" if units.get(i, "").lower() in SECONDS_IN else name
            for i, name in enumerate(names)
        ]
        body = body[1:]

    title = [" ".join(filter(None, row.cells)) for row in above]
    table = _data(body, heading, names, title[-1] if title else "", aligned)
    table.title = "\n".join(title)
    if position is None and len(names) == 2:
        table.cells = table.cells.rename(columns={"1": "ranks", "2": "time"})
        table.notes.append("The table has no header: its two columns are read as ranks and time.")
    return table


def _data(
    body: Sequence[Row], heading: list[str], names: list[str], section: str, aligned: bool
) -> Table:
    width = len(names)
    lines, data, sections, skipped = [], [], [], []
    firsts = Counter(next(filter(None, row.cells)) for row in body)
    for line, cells, comment in body:
        if comment and key(names[0]) == "series" and len(cells) == width and not aligned:
            cells, comment = [f"#{cells[0]}", *cells[1:]], False
        if cells == heading:
            continue
        if comment or len(cells) != width or not all(cells) or cells[0].lower() in _SUMMARIES:
            filled = [cell for cell in cells if cell]
            numbers = sum(map(is_numeric, filled))
            if comment or (len(filled) == 1 and not numbers):
                section = section if numbers > 1 else " ".join(filled)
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
                    f"line {line} has {len(cells)} cells and the header has {width}. Put quotes "
                    "around any cell that holds the separator, and NA in any that is empty."
                )
            cells = [*cells, *[""] * width][:width]
        lines.append(line)
        data.append(cells)
        sections.append(section)

    frame = pd.DataFrame(data, pd.Index(lines, name="line"), names, dtype=object)
    for name in names:
        values = frame[name].unique()
        if guarded := {v: v[1:] for v in values if v[:1] == "'" and FORMULA.match(v)}:
            frame[name] = frame[name].replace(guarded)
        if all(value.lower() in BLANK for value in values):
            del frame[name]
    if len(set(sections)) > 1 and all(sections) and "section" not in names:
        frame["section"] = pd.Series(sections, lines, object)
    notes = [f"Passed over a comment or a summary on {on_lines(skipped)}."] if skipped else []
    return Table(frame, notes=notes)


def _counts_scale(cells: list[str], names: list[str]) -> bool:
    """Whether a row that starts with "total" is a measurement, of a timer with that name."""
    first = next(position for position, cell in enumerate(cells) if cell)
    return len(cells) == len(names) and any(
        scale_unit(name) and count_of(cell) and not scale_unit(names[first])
        for name, cell in zip(names, cells, strict=True)
    )


def _is_units(row: Row) -> bool:
    timed = any(cell.lower().strip("()[]") in SECONDS_IN for cell in row.cells)
    several = not row.comment and sum(map(bool, row.cells)) > 1
    return (timed or several) and not any(c.isdigit() for cell in row.cells for c in cell)


def _is_data(row: Row) -> bool:
    return not row.comment and sum(map(is_numeric, row.cells)) >= 2


def _names(heading: list[str]) -> list[str]:
    """A column without a name goes by its number, and the second of a name gets a prime."""
    names: dict[str, None] = {}
    for number, cell in enumerate(heading, 1):
        name = " ".join(cell.split()) or str(number)
        if name in names and scale_unit(name):
            raise PerfkitError(f"it has two columns {name!r}. Put its tables one below the other.")
        while name in names:
            name += "′"
        names[name] = None
    return list(names)


def _upright(rows: Sequence[Row]) -> Sequence[Row]:
    """Turn a table whose scale runs along a row."""
    for position, row in enumerate(rows[:HEAD]):
        label, *counts = [cell for cell in row.cells if cell] or [""]
        rest = rows[position:]
        if scale_unit(label) and len(counts) > 1 and all(map(count_of, counts)):
            at = row.cells.index(label)
            if 1 < len(rest) < HEAD and not any(
                is_numeric("".join(r.cells[at : at + 1])) for r in rest
            ):
                turned = (
                    Row(row.line + column, ["".join(r.cells[column : column + 1]) for r in rest])
                    for column in range(at, len(row.cells))
                )
                return [*rows[:position], *(r for r in turned if any(r.cells))]
    return rows

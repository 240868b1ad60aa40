"""Finds the header in rows of cells, and names the columns."""

from collections.abc import Sequence
from typing import NamedTuple

from perfkit.errors import PerfkitError
from perfkit.importers.tables.cells import count_of, is_numeric
from perfkit.importers.tables.headings import SECONDS_IN, key, scale_unit, time_unit, timed

HEAD = 200
"""The header is sought in this many rows."""
MAX_COLUMNS = 2000


class Row(NamedTuple):
    line: float
    """Its fraction tells apart the tables that stand side by side."""
    cells: list[str]
    comment: bool = False


def find_header(
    rows: Sequence[Row], scale: str | None, aligned: bool = False
) -> tuple[int | None, bool]:
    """The header's position, and whether it names the scale with a count beneath.

    `aligned` cells are parted by blanks, so a header has as many as a row.
    """
    head = rows[:HEAD]
    scale = None if scale and scale.isdigit() else scale  # a column's number is in no header
    for position in range(len(head) - 1):
        cells = head[position].cells
        below = [row for row in head[position + 1 :] if not row.comment][:5]
        if aligned:
            below = [row for row in below if len(row.cells) == len(cells)]
        if sum(map(bool, cells)) < 2 or len(cells) > MAX_COLUMNS:
            continue
        for column, name in enumerate(cells):
            if key(name) == key(scale) if scale else scale_unit(name):
                under = (row.cells[column] for row in below if column < len(row.cells))
                if any(map(count_of, under)) and not _heads_better(head, position, scale):
                    return position, True
    for position, row in enumerate(head):
        above = head[position - 1] if position else None
        timed_row = above and len(above.cells) == len(row.cells) > 1 and names_time(above.cells)
        if not row.comment and sum(map(is_numeric, row.cells)) >= (1 if timed_row else 2):
            fits = above and sum(map(bool, above.cells)) >= max(2, sum(map(bool, row.cells)) - 1)
            fits = fits and above and (not above.comment or len(above.cells) == len(row.cells))
            return (position - 1 if fits else None), False
    return None, False


def names_time(cells: Sequence[str]) -> bool:
    return any(timed(cell) is not None for cell in cells if not is_numeric(cell))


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


def continues_header(row: Row, heading: list[str]) -> bool:
    """Whether the row under the header holds units, or the parts of a heading that spans them."""
    if any(map(is_numeric, row.cells)):
        return False
    under = zip(heading, row.cells, strict=False)
    uncounted = any(scale_unit(name) and not cell for name, cell in under)
    if not uncounted and any(c.isdigit() for cell in row.cells for c in cell):
        return False
    several = not row.comment and sum(map(bool, row.cells)) > 1
    return several or gives_unit(row.cells, heading)


def gives_unit(cells: list[str], heading: list[str]) -> bool:
    """Under the first heading, "CG in ms" is a title, and so is "M" under the scale."""
    under = [(name, cell) for name, cell in zip(heading, cells, strict=False) if name]
    bare = any(_unit(cell) and not scale_unit(name) for name, cell in under)
    return bare or any(time_unit(cell) for _, cell in under[1:])


def joined(upper: list[str], lower: list[str]) -> list[str]:
    """One heading from two rows. An upper cell spans the empty ones to its right."""
    width = max(len(upper), len(lower))
    upper, lower = ([*cells, *[""] * width][: width + 1] for cells in (upper, lower))
    heading, above, extremes = [], "", "max" in map(key, lower)
    for at in range(width):
        above = upper[at] or (above if lower[at] else "")
        spans = not upper[at] or (not upper[at + 1] and lower[at + 1])
        part = lower[at] if spans or _unit(lower[at]) or time_unit(lower[at]) else ""
        if _unit(part) and not (extremes and key(part) == "min"):
            part = f"({_unit(part)})"
        heading.append(f"{above} {part}".strip())
    return heading


def grouped(title: list[str], heading: list[str]) -> list[str]:
    """Headings that recur take the name of their group, from the row above."""
    named, group = [], ""
    for above, name in zip([*title, *[""] * len(heading)], heading, strict=False):
        group = above or group
        recurs = name and heading.count(name) > 1 and not scale_unit(name)
        named.append(f"{group} {name}" if recurs and sum(map(bool, title)) > 1 else name)
    return named


def _unit(cell: str) -> str:
    return cell.strip("()[]") if cell.strip("()[]").lower() in SECONDS_IN else ""


def column_names(heading: list[str]) -> list[str]:
    """A column without a name goes by its number, and the second of a name gets a prime."""
    names: dict[str, None] = {}
    for number, cell in enumerate(heading, 1):
        name = " ".join(cell.split()) or str(number)
        if name in names and scale_unit(name):
            raise PerfkitError(
                f"it has two columns {name!r}. Give tables that stand side by side the same "
                "headings, or a file each."
            )
        while name in names:
            name += "′"
        names[name] = None
    return list(names)

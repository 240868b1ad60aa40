"""Rearranges tables that were laid out for the eye, so that each run has a row."""

from collections.abc import Sequence

from perfkit.importers.tables.cells import count_of, is_numeric
from perfkit.importers.tables.header import HEAD, MAX_COLUMNS, Row
from perfkit.importers.tables.headings import scale_unit


def upright(rows: Sequence[Row]) -> Sequence[Row]:
    """Turn a table whose scale runs along a row."""
    for position, row in enumerate(rows[:HEAD]):
        label, *counts = [cell for cell in row.cells if cell] or [""]
        if scale_unit(label) and len(counts) > 1 and all(map(count_of, counts)):
            at, rest = row.cells.index(label), rows[position:]
            if 1 < len(rest) < HEAD and not any(
                is_numeric("".join(r.cells[at : at + 1])) for r in rest
            ):
                turned = (
                    Row(row.line + column, ["".join(r.cells[column : column + 1]) for r in rest])
                    for column in range(at, len(row.cells))
                )
                return [*rows[:position], *(r for r in turned if any(r.cells))]
    return rows


def stacked(rows: Sequence[Row], position: int) -> Sequence[Row]:
    """Put tables that stand side by side, with the same header at `position`, below each other."""
    heading = rows[position].cells
    first = next((name for name in heading if name), "")
    starts = [at for at, name in enumerate(heading) if name == first]
    blocks = [slice(*ends) for ends in zip(starts, [*starts[1:], None], strict=True)]
    alike = len({tuple(filter(None, heading[block])) for block in blocks}) == 1
    if len(blocks) < 2 or not alike or not any(map(scale_unit, heading)):
        return rows
    above = rows[position - 1].cells if position else []
    titles = [" ".join(filter(None, above[block])) for block in blocks]
    result = list(rows[: position - 1 if all(titles) else position])
    if not all(titles) or len(set(titles)) < len(titles):
        titles = [f"table {number}" for number in range(1, len(blocks) + 1)]
    for number, (block, title) in enumerate(zip(blocks, titles, strict=True)):
        result.append(Row(0, [title], comment=True))  # on no line of the file
        result += (
            Row(line + number / MAX_COLUMNS / 2, cells[block], comment)
            for line, cells, comment in rows[position + bool(number) :]
            if any(cells[block])
        )
    return result

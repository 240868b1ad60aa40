"""Rearranges tables that were laid out for the eye, so that each run has a row."""

from collections.abc import Sequence

from perfkit.importers.tables.cells import count_of, is_numeric, is_serial
from perfkit.importers.tables.header import HEAD, MAX_COLUMNS, Row
from perfkit.importers.tables.headings import role, scale_unit
from perfkit.importers.tables.labels import counts_in


def counts_along(row: Row) -> tuple[int, str, list[str]] | None:
    """For a row such as `Threads,1,2,4` or `case,1 core,2 cores`: its label's column, the scale's
    heading, and the cells after it."""
    filled = [at for at, cell in enumerate(row.cells) if cell]
    if len(filled) < 2:
        return None
    at, after = filled[0], [row.cells[column] for column in filled[1:]]
    if len(after) > 1 and scale_unit(row.cells[at]) and all(map(count_of, after)):
        counts = [count_of(cell) or 0 for cell in after]
        if scale_unit(row.cells[at], plural=True) or counts == sorted(
            {*counts}
        ):  # MPI may be timed
            return at, row.cells[at], row.cells[at + 1 :]
    if not counts_in(row.cells[filled[-1]]):
        return None
    said = [{"serial": 1} if is_serial(cell) else counts_in(cell) for cell in row.cells]
    first = next(column for column, counts in enumerate(said) if counts)
    unit = next(iter(said[filled[-1]]))
    cells = [str(counts.get(unit, "serial" * ("serial" in counts))) for counts in said[first:]]
    counted = [cell for cell in cells if cell]
    whole = len(counted) == sum(map(bool, row.cells[first:])) == len(set(counted))
    return (first - 1, unit, cells) if first and whole and len(counted) > 1 else None


def upright(rows: Sequence[Row]) -> Sequence[Row]:
    """Turn a table whose scale runs along a row. A row without a label repeats the one above."""
    for position, row in enumerate(rows[:HEAD]):
        if not (found := counts_along(row)):
            continue
        at, scale, counts = found
        below = [r for r in rows[position + 1 : position + HEAD] if any(r.cells[at + 1 :])]
        if not below or any(is_numeric(r.cells[at]) for r in below):
            continue
        repeats: list[tuple[str, list[list[str]]]] = []
        for cells in (r.cells for r in below):
            if cells[at] or not repeats:
                repeats.append((" ".join(filter(None, cells[: at + 1])), []))
            repeats[-1][1].append([*cells[at + 1 :], *[""] * len(counts)])
        turned = [[scale, *(label for label, _ in repeats)]]
        for number in range(max(len(values) for _, values in repeats)):
            turned += (
                [count, *(_cell(label, values, number, column) for label, values in repeats)]
                for column, count in enumerate(counts)
                if count
            )
        lines = (row.line + number / len(turned) for number in range(len(turned)))
        return [*rows[:position], *map(Row, lines, turned)]
    return rows


def _cell(label: str, repeats: list[list[str]], number: int, column: int) -> str:
    """A setting that is written once holds for every repeat."""
    if number < len(repeats):
        return repeats[number][column]
    setting = role(label) in ("work", "size", "setting") or scale_unit(label, plural=True)
    return repeats[0][column] if setting else ""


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

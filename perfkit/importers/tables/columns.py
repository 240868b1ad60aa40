"""Chooses the columns that hold the scale and the times, and reads them."""

import re
from dataclasses import dataclass

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables import headings
from perfkit.importers.tables.cells import (
    BLANK,
    bad_cell,
    count_of,
    is_numeric,
    is_serial,
)
from perfkit.importers.tables.labels import counts_in, filled_down, heads_blocks
from perfkit.importers.tables.table import RawTable, find, listed, named

_REPEAT = re.compile(r"(?:run|rep|repeat|trial|try|sample|t|time|runtime)(\d+)(?:m?s|sec)?")


def scale_column(table: RawTable, options: ImportOptions) -> tuple[str, str]:
    """The column's name, and what it counts."""
    if options.ranks_column:
        name = find(options.ranks_column, table.cells.columns)
        return name, headings.scale_unit(name) or (name.lower() if name.endswith("s") else "ranks")
    if not _counts(table.cells, options) and not options.assume_ranks:
        _add_counts_from_labels(table)
    cells = table.cells

    def merit(name: str) -> tuple[bool, bool, bool, bool, int]:
        unit, varies = headings.scale_unit(name), len(found[name]) > 1
        plural = bool(headings.scale_unit(name, plural=True))
        return varies, unit != "threads", unit in ("ranks", "processes"), plural, len(found[name])

    if found := _counts(cells, options):
        name = max(found, key=merit)
        return name, str(headings.scale_unit(name))
    if options.assume_ranks:
        table.cells = cells.assign(ranks=str(options.assume_ranks))
        return "ranks", "ranks"
    if len(table.settings) == 1 and headings.role(table.settings[0]) == "unknown":
        return table.settings[0], "ranks"
    if all(name.isdigit() or name in ("section", "path") for name in cells.columns):
        raise PerfkitError(
            "its columns have no headings. Say what they are by their numbers, as in "
            "--ranks-column 1 --time-column 2."
        )
    regex = "--ranks-regex, which is tried on each path" if "path" in cells else "--assume-ranks"
    raise PerfkitError(
        f"none of {listed(table.settings or cells.columns)} is known to count ranks, nodes or "
        f"cores. Name the one that does with --ranks-column, or give the count with {regex}."
    )


def _counts(cells: pd.DataFrame, options: ImportOptions) -> dict[str, set[int]]:
    """The columns that may be the scale, with the counts in each."""
    times = {headings.key(name) for name in [*options.time_column, *options.rate_column]}
    found = {}
    for name in filter(headings.scale_unit, cells.columns):
        numbers = [cell for cell in cells[name].unique() if is_numeric(cell) and cell != "0"]
        counted = {count for cell in cells[name].unique() if (count := count_of(cell))}
        clear = headings.scale_unit(name, plural=True) or all(map(count_of, numbers))
        per_rank = headings.key(name) in ("rank", "task", "process") and "0" in cells[name].values
        if counted and clear and not per_rank and headings.key(name) not in times:
            found[name] = counted
    return found


def _add_counts_from_labels(table: RawTable) -> None:
    """From titles such as "Threads = 2", or paths such as np4/times.csv."""
    for name in [
        n for n in table.cells.columns if headings.role(n) in ("name", "setting", "unknown")
    ]:
        said = {label: counts_in(label) for label in table.cells[name].unique()}
        for unit in sorted({unit for counts in said.values() for unit in counts} - {*table.cells}):
            cells = {
                label: str(
                    counts.get(unit, "serial" * bool(re.search("(?i)serial|sequential", label)))
                )
                for label, counts in said.items()
            }
            if all(cells.values()):
                table.cells = table.cells.assign(**{unit: table.cells[name].map(cells)})
                table.notes.append(f"Took the number of {unit} from each {name}.")


@dataclass
class Measures:
    """The times to read: columns, or in a long table the rows of each metric."""

    chosen: dict[str, "pd.Series[str]"]
    repeats: bool
    """Whether they are repeats of one series, and not a series each."""
    others: dict[str, "pd.Series[str]"]
    columns: list[str]
    """The columns that they came from."""


def measures(table: RawTable, options: ImportOptions, scale: str) -> Measures:
    cells = table.cells
    asked = [*options.time_column, *options.rate_column]
    metric = named(cells, "metric", "variable", "measure", "quantity")
    value = named(cells, "value", "values", "result")
    if metric and value and headings.key(value) not in map(headings.key, asked):
        offered = {
            str(name): rows for name, rows in cells[value].groupby(cells[metric], sort=False)
        }
        chosen = [find(name, offered, "metric") for name in asked] or _times(offered, table)
        return Measures({name: offered[name] for name in chosen}, False, {}, [metric, value])

    offered = {name: cells[name] for name in cells.columns if name not in [scale, *table.settings]}
    chosen = [find(name, cells.columns) for name in asked]
    repeats = _repeats(chosen or list(offered))
    wholes = [name for name in offered if headings.timed(name) == [] and name not in repeats]
    if not chosen and not wholes:
        chosen = repeats
    chosen = chosen or _times(offered, table)
    others = {name: column for name, column in offered.items() if name not in chosen}
    return Measures({name: cells[name] for name in chosen}, chosen == repeats, others, chosen)


def counts(
    table: RawTable, scale: str, times: Measures, exempt: "pd.Series[bool]"
) -> "pd.Series[int]":
    """Each line's scale. One that has no time, or is `exempt`, needs none, and then has 0."""
    column = table.cells[scale]
    values = {cell: count_of(cell) for cell in column.unique()}
    if all(values.values()):
        return column.map(values).astype(int)
    chosen = pd.concat(times.chosen.values(), axis=1).fillna("")
    timed = column.loc[chosen.index[~chosen.map(str.lower).isin(BLANK).all(axis=1)]]
    timed = timed[~exempt[timed.index]]
    *earlier, last = timed.groupby((timed != "").cumsum()).size().tolist() or [0]
    if earlier and last <= max(earlier) > 1 and heads_blocks(timed):  # or the last is a total
        timed = filled_down(timed)
        table.notes.append(f"Read an empty cell under {scale!r} as the one above it.")
    for cell in (cell for cell in timed.unique() if values[cell] is None):
        remedy = "Correct or remove the row, or name another column with --ranks-column."
        raise bad_cell(timed, cell, f"is not a whole number above 0. {remedy}")
    return timed.combine_first(column).map(values).astype(float).fillna(0).astype(int)


def serial_rows(scale: "pd.Series[str]", rest: pd.DataFrame) -> "pd.Series[bool]":
    """Rows that say "serial" for their scale, or in a label where no other row has a scale of 1."""
    serial = scale.isin([cell for cell in scale.unique() if is_serial(cell)])
    single = scale.isin([cell for cell in scale.unique() if (count_of(cell) or 1) == 1])
    for name in rest.columns if single.any() and not single.all() else ():
        said = rest[name].isin([cell for cell in rest[name][single].unique() if is_serial(cell)])
        if said.any():
            numbered = scale.isin([cell for cell in scale.unique() if count_of(cell)])
            serial |= said if said[numbered].equals(single[numbered]) else said & ~numbered
    return serial


def _repeats(offered: list[str]) -> list[str]:
    """Columns such as run1, run2, run3."""
    numbers = {}
    for name in offered:
        words = headings.words(name)
        last = "".join(words[-2:]) if headings.timed(name) is not None else ""
        if found := _REPEAT.fullmatch(headings.key(name)) or _REPEAT.fullmatch(last):
            numbers[name] = int(found[1][:9])
    first = min(numbers.values(), default=0)
    counted = first <= 1 and sorted(numbers.values()) == [*range(first, first + len(numbers))]
    return list(numbers) if counted and len(numbers) > 1 else []


def _times(offered: dict[str, "pd.Series[str]"], table: RawTable) -> list[str]:
    """The one column that times the whole run."""
    numeric = [name for name in offered if any(map(_is_amount, offered[name].iloc[:1000]))]
    timed = {name: words for name in numeric if (words := headings.timed(name)) is not None}
    if times_of_day := [name for name in timed if _is_time_of_day(name, offered)]:
        timed = {name: words for name, words in timed.items() if name not in times_of_day}
        if not timed:
            raise PerfkitError(
                f"{times_of_day[0]!r} stands beside a date, so it may be the time of day. Name the "
                "elapsed time with --time-column."
            )
    whole = [name for name in timed if not timed[name]]
    whole = [name for name in whole if not headings.clock_format(name)] or whole
    averages = [name for name in whole if headings.AVERAGE & {*headings.words(name)}]
    if re.search(r"\btim(?:e|es|ing|ings)\b|seconds", table.preamble, re.IGNORECASE):
        bare = [name for name in numeric if headings.key(name) in headings.AVERAGE][:1]
    else:
        bare = []
    candidates = (
        [name for name in whole if name.lower() == "seconds"]
        or (whole[:1] if whole == averages and len({*map(_stem, whole)}) == 1 else whole)
        or [name for name in numeric if headings.key(name) == "total"]
        or [name for name in timed if not headings.is_processor_time(name)]
        or bare
    )
    if len(candidates) == 1:
        return candidates
    if candidates:
        raise PerfkitError(
            f"{listed(candidates)} could each be the run's time. Choose with --time-column; "
            "give it several times for a series each."
        )
    if empty := [
        name for name in offered if headings.timed(name) is not None and name not in numeric
    ]:
        blank = offered[empty[0]].str.lower().isin(BLANK).all()
        holds = (
            "is empty" if blank else f"holds no times, but {listed(offered[empty[0]].unique(), 2)}"
        )
        raise PerfkitError(f"{empty[0]!r} {holds}. Fill it in, or name another with --time-column.")
    if named(table.cells, "jobid") and named(table.cells, "exitcode"):
        raise PerfkitError(
            "it lists jobs without their times. Run sacct again with "
            "--format=JobID,JobName,NNodes,AllocCPUS,Elapsed,State."
        )
    raise PerfkitError(
        f"none of {listed(numeric or offered)} is known to be an elapsed time. Name a time with "
        "--time-column, several times for a series each, or a figure of merit (higher is better) "
        "with --rate-column."
    )


def _is_time_of_day(name: str, offered: dict[str, "pd.Series[str]"]) -> bool:
    clock = headings.key(name) == "time" and offered[name].str.contains(":").any()
    return bool(clock) and any(map(headings.is_date, offered))


def _stem(name: str) -> tuple[str, ...]:
    return tuple(word for word in headings.words(name) if word not in headings.AVERAGE)


def _is_amount(cell: str) -> bool:
    return is_numeric(cell) or bool(re.fullmatch(r"(?:[\d.,]+ ?[a-z]{1,7} ?){2,4}", cell[:50]))

"""Chooses the columns that hold the scale and the times, and reads them."""

import re
from dataclasses import dataclass

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables import headings
from perfkit.importers.tables.cells import BLANK, bad_cell, count_of, durations, is_numeric
from perfkit.importers.tables.table import RawTable, find, heads_blocks, listed, named

FAILURES = re.compile(
    r"fail|error|timeout|timed.?out|oom|out.of.memory|crash|killed|cancel|abort|dnf|diverged|"
    r"segfault|node.fail|preempted",
    re.IGNORECASE,
)
_REPEAT = re.compile(r"(?:run|rep|repeat|trial|try|sample)?(\d+)")


def scale_column(table: RawTable, options: ImportOptions) -> tuple[str, str]:
    """The column's name, and what it counts."""
    cells = table.cells
    if options.ranks_column:
        name = find(options.ranks_column, cells.columns)
        return name, headings.scale_unit(name) or (name.lower() if name.endswith("s") else "ranks")
    units = {name: unit for name in cells.columns if (unit := headings.scale_unit(name))}
    counts = {name: {*map(count_of, cells[name].unique())} - {None} for name in units}

    def merit(name: str) -> tuple[bool, bool, bool, bool, int]:
        ranks = units[name] in ("ranks", "processes")
        plural = headings.key(name) not in ("rank", "task", "process", "node", "p", "mpi")
        varies = len(counts[name]) > 1
        return varies, units[name] != "threads", ranks, plural, len(counts[name])

    if candidates := [name for name in units if counts[name]]:
        name = max(candidates, key=merit)
        return name, units[name]
    if options.assume_ranks:
        table.cells = cells.assign(ranks=str(options.assume_ranks))
        return "ranks", "ranks"
    if len(table.settings) == 1 and headings.key(table.settings[0]) not in headings.SETTINGS:
        return table.settings[0], "ranks"
    choices = table.settings or cells.columns
    raise PerfkitError(
        f"none of {listed(choices)} is known to count ranks, nodes or cores. Name the one that "
        "does with --ranks-column, or give the count with --assume-ranks."
    )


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
    if not chosen and repeats and not any(headings.timed(name) == [] for name in offered):
        chosen = repeats
    chosen = chosen or _times(offered, table)
    others = {name: column for name, column in offered.items() if name not in chosen}
    return Measures({name: cells[name] for name in chosen}, chosen == repeats, others, chosen)


def counts(table: RawTable, scale: str, times: Measures) -> "pd.Series[int]":
    """Each line's scale. A line that has no time needs none, and then has 0."""
    column = table.cells[scale]
    values = {cell: count_of(cell) for cell in column.unique()}
    if all(values.values()):
        return column.map(values).astype(int)
    chosen = pd.concat(times.chosen.values(), axis=1).fillna("")
    timed = column.loc[chosen.index[~chosen.map(str.lower).isin(BLANK).all(axis=1)]]
    *earlier, last = timed.groupby((timed != "").cumsum()).size().tolist() or [0]
    if heads_blocks(timed) and last <= max(earlier):  # or the last line may be a total
        timed = timed.mask(timed == "").ffill()
        table.notes.append(f"Read an empty cell under {scale!r} as the one above it.")
    for cell in (cell for cell in timed.unique() if values[cell] is None):
        if headings.scale_unit(cell):
            remedy = "Give the tables the same headings, or a file each."
            raise bad_cell(timed, cell, f"starts a table with other headings. {remedy}")
        raise bad_cell(timed, cell, "is not a whole number above 0. Correct or remove the row.")
    return timed.combine_first(column).map(values).astype(float).fillna(0).astype(int)


def _repeats(offered: list[str]) -> list[str]:
    """Columns such as run1, run2, run3."""
    numbers = {}
    for name in offered:
        words = headings.timed(name)
        found = _REPEAT.fullmatch(headings.key(name) if words is None else "".join(words))
        if found and not name.isdigit():
            numbers[name] = int(found[1][:9])
    first = min(numbers.values(), default=0)
    counted = first <= 1 and sorted(numbers.values()) == [*range(first, first + len(numbers))]
    return list(numbers) if counted and len(numbers) > 1 else []


def _times(offered: dict[str, "pd.Series[str]"], table: RawTable) -> list[str]:
    """The one column that times the whole run."""
    numeric = [name for name in offered if any(map(_is_amount, offered[name].iloc[:1000]))]
    timed = {name: words for name in numeric if (words := headings.timed(name)) is not None}
    whole = [name for name in timed if not timed[name]]
    whole = [name for name in whole if not headings.clock_format(name)] or whole
    averages = [name for name in whole if headings.AVERAGE & {*headings.words(name)}]
    if re.search(r"\btim(?:e|es|ing|ings)\b|seconds", table.title, re.IGNORECASE):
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
    raise PerfkitError(
        f"none of {listed(numeric or offered)} is known to be an elapsed time. Name a time with "
        "--time-column, several times for a series each, or a figure of merit (higher is better) "
        "with --rate-column."
    )


def _stem(name: str) -> tuple[str, ...]:
    return tuple(word for word in headings.words(name) if word not in headings.AVERAGE)


def _is_amount(cell: str) -> bool:
    return is_numeric(cell) or bool(re.fullmatch(r"(?:[\d.,]+ ?[a-z]{1,7} ?){2,4}", cell[:50]))


def time_unit(name: str, table: RawTable, options: ImportOptions) -> str:
    """The unit of the cells that give none."""
    if options.time_unit:
        return find(options.time_unit, headings.SECONDS_IN, "time unit")
    if unit := headings.time_unit(name):
        return unit
    if {"min", "m"} & {*headings.words(name)} and not any(
        "max" in headings.words(other) for other in table.cells.columns
    ):
        raise PerfkitError(f"{name!r} may be in minutes, or a minimum. Give --time-unit min or s.")
    if other := re.search(r"[(\[]\s*(\w*cycles?|ticks?|jiffies|%)\s*[)\]]", name.lower()):
        raise PerfkitError(f"{name!r} is in {other[1]}, not a time. Name one with --time-column.")
    titles = "\n".join([table.title, *table.sections]).lower()
    stated = re.findall(r"(?:\bin |\bunits?\W+|[(\[])([a-zµμ]{2,}|s)\b", titles)
    units = {headings.SECONDS_IN[unit]: unit for unit in stated if unit in headings.SECONDS_IN}
    units.pop(headings.SECONDS_IN["day"], None)
    if len(units) > 1:
        raise PerfkitError(
            f"its titles mention {listed(units.values())}. Give --time-unit, and choose rows with "
            "--where if they differ."
        )
    return next(iter(units.values()), "s")


def seconds(
    column: "pd.Series[str]", unit: str, table: RawTable, options: ImportOptions
) -> "pd.Series[float]":
    """NaN where the cell is blank, or says that the run failed."""
    failed = [cell for cell in column.tolist() if cell[:1].isalpha() and FAILURES.match(cell)]
    if failed:
        column = column.mask(column.isin(failed), "")
    _refuse_hours_for_minutes(column)
    if table.unit_column and not options.time_unit:
        own = table.cells[table.unit_column][column.index].str.lower()
        if strange := [u for u in own.unique() if u not in headings.SECONDS_IN and u not in BLANK]:
            raise bad_cell(own, strange[0], "is not a unit of time. Leave it out with --where.")
        parts = [
            durations(rows, str(u) if u in headings.SECONDS_IN else unit, options.decimal)
            for u, rows in column.groupby(own)
        ]
        return pd.concat(parts).reindex(column.index)
    return durations(column, unit, options.decimal, table.semicolons)


def _refuse_hours_for_minutes(column: "pd.Series[str]") -> None:
    if headings.clock_format(str(column.name)) != "m:ss":
        return
    clocks = [cell for cell in column.unique() if ":" in cell]
    if clocks and all(re.fullmatch(r"\d+:\d\d:00", cell) for cell in clocks):
        typed = clocks[0].removesuffix(":00")
        raise bad_cell(
            column,
            clocks[0],
            f"may have been typed as {typed}, which a spreadsheet takes for hours and minutes. "
            f"If so, enter it as 0:{typed}. If not, head the column h:mm:ss.",
        )


def unit_column(cells: pd.DataFrame) -> str | None:
    name = named(cells, "timeunit", "unit", "units")
    return (
        name
        if name and any(u.lower() in headings.SECONDS_IN for u in cells[name].unique())
        else None
    )

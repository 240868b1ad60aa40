"""A column of times, in seconds."""

import re

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables import headings
from perfkit.importers.tables.cells import BLANK, bad_cell, durations
from perfkit.importers.tables.status import FAILURES
from perfkit.importers.tables.table import RawTable, find, listed, named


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
    titles = table.preamble.lower()
    stated = re.findall(r"(?:\bin |\bunits?\W+|[(\[])([a-zµμ]{2,}|s)\b", titles)
    units = {headings.SECONDS_IN[unit]: unit for unit in stated if unit in headings.SECONDS_IN}
    units.pop(headings.SECONDS_IN["day"], None)
    if len(units) > 1:
        raise PerfkitError(
            f"the text above its times mentions {listed(units.values())}. Give --time-unit, or "
            "choose a table with --table if they differ."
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

"""Tells strong scaling from weak, and says how."""

import re

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables import headings
from perfkit.importers.tables.cells import all_positive
from perfkit.importers.tables.grouping import SeriesLabels
from perfkit.importers.tables.labels import is_title
from perfkit.importers.tables.table import RawTable, listed

_DEFAULT = "Read as strong scaling, by default; give --weak if the problem grows with the scale."


def stated_kinds(
    runs: pd.DataFrame, rest: pd.DataFrame, table: RawTable, options: ImportOptions
) -> "pd.Series[str]":
    """From a column, the options, the runs' labels or the titles. Empty where none says."""
    asked = None if options.weak is None else "weak" if options.weak else "strong"
    if "kind" in runs:
        if asked and (runs["kind"] != asked).any():
            raise PerfkitError(
                f"it says that some runs are not {asked} scaling. Leave out --{asked}, or choose "
                "rows with --where."
            )
        return runs["kind"]
    if asked:
        table.notes.append(f"Read as {asked} scaling.")
        return pd.Series(asked, runs.index, object)

    kinds = pd.Series("", runs.index, object)
    named = [name for name in rest.columns if headings.role(name) in ("setting", "name")]
    for labels in [runs["series"], *(rest[name] for name in named)]:
        said = {label: _mentioned(label) for label in labels.unique()}
        if any(said.values()):
            kinds = kinds.mask(kinds == "", labels.map(said))
    if (kinds == "weak").any():
        table.notes.append("Read as weak scaling where a series' name says so.")
    title = next(filter(_mentioned, reversed(table.titles)), "")
    if title and (kinds == "").any():
        kind = _mentioned(title)
        other = "strong" if kind == "weak" else "weak"
        table.notes.append(f"Read as {kind} scaling, as {title!r} says; give --{other} if not.")
        return kinds.mask(kinds == "", kind)
    return kinds


def settle_kinds(
    sizes: dict[str, pd.Series],
    rest: pd.DataFrame,
    series: SeriesLabels,
    table: RawTable,
    options: ImportOptions,
) -> None:
    """Where nothing says, a series is weak if its work per rank is constant, and else strong."""
    runs, frame = series.runs, pd.DataFrame(sizes, series.runs.index)
    growing = pd.DataFrame({n: series.varies(v) for n, v in sizes.items()}, runs.index)
    doubtful = growing.any(axis=1) & (runs["kind"] != "weak") & (options.weak is None)
    notes = []
    for _, rows in runs[doubtful].groupby(series.group):
        names = [name for name in sizes if growing.loc[rows.index, name].any()]
        numeric = [name for name in names if all_positive(frame.loc[rows.index, name])]
        own = frame.loc[rows.index, numeric].astype(float)
        if rows["kind"].iloc[0] or not numeric or not _grows_with_scale(own, rows["ranks"]):
            raise PerfkitError(
                f"{listed(names)} changes with the scale. Say which kind of scaling that is with "
                f"--weak or --strong, or give --series-column {names[0]!r} for a series each."
            )
        runs.loc[rows.index, "kind"] = "weak"
        notes.append(f"Read as weak scaling, since {listed(numeric)} grows with the scale.")
    for name in filter(headings.is_size_per_rank, rest.columns):
        scaled = series.varies(runs["ranks"]) & ~series.varies(rest[name]) & (rest[name] != "")
        if (constant := scaled & (runs["kind"] == "")).any():
            runs.loc[constant, "kind"] = "weak"
            notes.append(f"Read as weak scaling, since {name!r} is constant.")
    if (runs["kind"][series.deciding] == "").any():
        notes.append(_default_note(table))
    runs["kind"] = runs["kind"].replace("", "strong")
    table.notes[1:1] = dict.fromkeys(notes)


def _default_note(table: RawTable) -> str:
    if re.search(r"\bweak", table.preamble, re.IGNORECASE):
        return f"{_DEFAULT} The text above the table mentions weak scaling."
    return _DEFAULT


def _grows_with_scale(sizes: pd.DataFrame, ranks: "pd.Series[int]") -> bool:
    """Whether the work per rank is constant, to 10%. A size may be a square's or a cube's edge."""
    totals = [name for name in sizes.columns if headings.TOTAL_SIZES & {*headings.words(name)}]
    product = sizes.prod(axis=1)
    works = [sizes[name] for name in totals] or [product**power for power in (1, 2, 3)]
    return any((work / ranks).max() < 1.1 * (work / ranks).min() for work in works)


def _mentioned(label: str) -> str:
    said = {word.removesuffix("scaling") for word in headings.words(label)} & {"strong", "weak"}
    return said.pop() if len(said) == 1 and is_title(label) else ""

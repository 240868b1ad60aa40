"""Tells series from repeats, by the columns' headings and by how their values are laid out."""

import json
import re

import numpy as np
import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables import headings
from perfkit.importers.tables.cells import BLANK, all_positive, count_of, value_of
from perfkit.importers.tables.grouping import SeriesLabels, named_runs
from perfkit.importers.tables.kinds import settle_kinds, stated_kinds
from perfkit.importers.tables.labels import counts_in, one_spelling, without_counts
from perfkit.importers.tables.table import RawTable, find, listed, named

_NO_VALUE = BLANK - {"none"}  # as a preconditioner, "none" is a choice
_DATE = re.compile(r"\d[-/:]\d+[-/:]\d\d|\d\.\d\d?\.\d{4}")
_ORDER = ["setting", "size", "threads", "work", "unknown", "count", "name"]
"""Columns part the runs in this order, so that a machine goes before its cores per node."""


def separate(
    runs: pd.DataFrame, rest: pd.DataFrame, table: RawTable, options: ImportOptions
) -> pd.DataFrame:
    """The runs with their `series`, `kind` and `parameters`, from the `rest` of their columns."""
    rest, ranks = rest.copy(), runs["ranks"]
    if explicit := named(rest, "series"):
        labels = one_spelling(rest.pop(explicit), ranks)
        runs["series"] = (runs["series"] + " " + labels).str.strip()
    runs["kind"] = stated_kinds(runs, rest, table, options)
    series = SeriesLabels(runs)
    roles = {name: _role(name, rest[name], table) for name in rest.columns}
    asked = [find(name, table.cells.columns) for name in options.series_column]
    asked = [name for name in asked if name in rest]
    values = _all_values(rest, roles, asked, ranks, table)
    for name in asked:
        series.split(name, _label(name, values[name]))
    if series.pattern(kinds := runs["kind"].replace("", "strong")).varies:
        series.split("kind", kinds)

    parting = []
    turns = {n: "threads" if headings.scale_unit(n) == "threads" else roles[n] for n in values}
    for name in sorted((n for n in values if n not in asked), key=lambda n: _ORDER.index(turns[n])):
        column = _parting_values(values[name], roles[name], series, table)
        if column is not None:
            series.split(name, _label(str(column.name), column))
            parting.append(name)
    left = {n: v for n, v in values.items() if n not in series.labels and series.varies(v).any()}
    if not runs["per_work"].all():
        _require_same_work({n: v for n, v in left.items() if roles[n] == "work"})
    declared = [n for n in left if n in table.settings and roles[n] == "setting"]
    sizes = [n for n in left if roles[n] == "size" or (n in declared and all_positive(left[n]))]
    settle_kinds({n: left[n] for n in sizes}, rest, series, table, options)
    for name in (name for name in declared if name not in sizes):
        inputs = left[name].where(runs["kind"] == "strong", "")
        if series.varies(inputs).any():
            series.split(name, _label(name, inputs))
            parting.append(name)
    _require_meaning({n: v for n, v in left.items() if roles[n] in ("unknown", "name")}, series)
    if parting:
        table.notes.append(
            f"Each value of {listed(parting)} is a series; --ignore-column makes them repeats."
        )
    _note_unused(rest, roles, series, table)

    kept = [n for n in values if n in series.labels or roles[n] in ("setting", "size", "work")]
    _add_parameters(runs, {n: values[n] for n in kept if roles[n] != "count"})
    return named_runs(series, table)


def _role(name: str, cells: "pd.Series[str]", table: RawTable) -> headings.Role:
    """The heading's role, unless the format declares a setting or the cells contradict it."""
    role = headings.role(name)
    sample = [cell for cell in cells.iloc[:200].unique() if cell.lower() not in BLANK]
    if (
        name in table.settings
        and role not in ("count", "size", "work")
        and not headings.is_rate(name)
    ):
        return "setting"
    if headings.ITERATIONS & {*headings.words(name)} and headings.timed(name) is None:
        chosen = all(cell.isdecimal() and cell.endswith("0") for cell in sample)
        return "work" if chosen else "result"  # a solver does not stop at round numbers
    if role == "setting" and "version" not in headings.words(name):
        measured = sum(bool(re.fullmatch(r"\d+\.\d{2,}.*", cell)) for cell in sample)
        role = "unknown" if 2 * measured > len(sample) else role  # as the seconds of a solver are
    if role == "count" and not all(map(count_of, sample)):
        zero = all(cell == "0" or count_of(cell) for cell in sample)
        role = "count" if zero else "result"
    if role == "result" and sample and not any(re.match(r"\W*\d", cell) for cell in sample):
        return "unknown"
    return "repeat" if role == "unknown" and sample and _DATE.search(sample[0]) else role


def _all_values(
    rest: pd.DataFrame,
    roles: dict[str, headings.Role],
    asked: list[str],
    ranks: "pd.Series[int]",
    table: RawTable,
) -> dict[str, pd.Series]:
    """The columns that may tell series apart, with numbers as numbers."""
    counts = [rest[name].map(count_of) for name in rest.columns if roles[name] == "count"]
    values = {}
    for name in (name for name in rest.columns if roles[name] in _ORDER or name in asked):
        cells = rest[name]
        if (roles[name] == "name" or name == "input") and name not in asked:
            paths = headings.key(name) in headings.PATHS
            cells = without_counts(cells, [ranks, *counts], paths)
        elif name not in [*asked, *table.settings] and any(map(counts_in, cells.unique()[:20])):
            cells = without_counts(cells, [ranks, *counts])
        elif roles[name] != "unknown" and name not in table.settings:
            cells = one_spelling(cells, ranks)
        codes, texts = pd.factorize(cells)
        distinct = ["" if text.lower() in _NO_VALUE else value_of(text) for text in texts]
        values[name] = pd.Series(np.array(distinct, object)[codes], cells.index, object, name)
    return values


def _parting_values(
    values: pd.Series, role: headings.Role, series: SeriesLabels, table: RawTable
) -> pd.Series | None:
    """The values that name a series each, if the column parts its runs."""
    name, ranks = str(values.name), series.runs["ranks"]
    pattern = series.pattern(values)
    if not pattern.varies or (role == "work" and series.runs["per_work"].all()):
        return None
    said = {*headings.words(name)}
    if (role == "setting" and said & headings.IDENTITIES) or headings.scale_unit(name) == "threads":
        return values
    if said & headings.QUEUES:
        return values if pattern.clashes else None
    if role == "count":
        if headings.key(name) in ("rank", "task", "process") and 0 in values.unique():
            raise PerfkitError(
                f"it has a row for each {name!r}, and a run lasts as long as its slowest rank. "
                f"Give one row per run, or take one rank's times with --where {name}=0."
            )
        clashing = series.clashes(values)
        return _per_rank(values.where(clashing, ""), ranks, [1]) if clashing.any() else None
    if role in ("setting", "size") or name in table.settings:
        grows = (series.runs["kind"] == "weak")[series.varies(values)].all()
        if grows and role != "work" and all_positive(values):
            return _per_rank(values, ranks, [1, 2, 3]) if pattern.clashes else None
        return values if pattern.clashes or pattern.some_recur else None
    if role == "work" or not _has_text(values):
        return values if pattern.clashes and pattern.all_recur else None
    if pattern.clashes:
        # Where logs state the same input, their names alone do not part them.
        own_name = name == "section" or (name == "path" and not table.settings)
        return (
            values
            if pattern.some_recur or own_name or (name != "path" and not series.varies(ranks).any())
            else None
        )
    return values if pattern.all_recur and (name != "section" or table.titled) else None


def _require_same_work(columns: dict[str, pd.Series]) -> None:
    for name, values in columns.items():
        raise PerfkitError(
            f"its runs differ in {name!r} ({listed(values.unique(), 4)}), so their times cannot be "
            f"compared. Give --work-column {name!r} to divide each time by it, --series-column "
            f"{name!r} for a series each, or --ignore-column {name!r} if the work is the same."
        )


def _require_meaning(columns: dict[str, pd.Series], series: SeriesLabels) -> None:
    """Runs at one scale that differ in a label, or in a whole number that recurs."""
    unclear = []
    for name, values in columns.items():
        pattern = series.pattern(values)
        whole = pattern.some_recur and not any(isinstance(v, float) for v in values.unique())
        unlabelled = name == "path" or (name.isdigit() and not _has_text(values))
        if pattern.clashes and not unlabelled and (whole or _has_text(values)):
            unclear.append(name)
    if unclear:
        ignore = " ".join(f"--ignore-column {name!r}" for name in unclear)
        raise PerfkitError(
            f"runs at the same scale differ in {listed(unclear)}. Give --series-column "
            f"{unclear[0]!r} if they are different problems, or {ignore} if they are repeats."
        )


def _note_unused(
    rest: pd.DataFrame, roles: dict[str, headings.Role], series: SeriesLabels, table: RawTable
) -> None:
    unused = [
        name
        for name in rest.columns
        if name not in series.labels
        and not (name.isdigit() or name.startswith("Unnamed") or name in ("path", "section"))
        and series.varies(rest[name]).any()
    ]
    doubtful = [
        name
        for name in unused
        if roles[name] not in ("result", "repeat", "count")
        or headings.ITERATIONS & {*headings.words(name)}
    ]
    if results := [name for name in unused if name not in doubtful]:
        table.notes.append(f"Did not use {listed(results, 30)}.")
    if doubtful:
        table.notes.append(
            f"Runs in one series differ in {listed(doubtful, 30)}. If that tells problems apart, "
            "give --series-column; if it counts the work, give --work-column."
        )


def _label(name: str, values: pd.Series) -> "pd.Series[str]":
    return values.map({v: f"{name}={v}" if v != "" else "" for v in values.unique()})


def _has_text(values: pd.Series) -> bool:
    return any(isinstance(v, str) and re.search(r"[^\d\s.,%+eE-]", v) for v in values.unique())


def _per_rank(values: pd.Series, ranks: "pd.Series[int]", powers: list[int]) -> pd.Series:
    """The values, or their ratio to the scale if that is what the runs have in common."""
    if not all_positive(values):
        return values
    numbers = pd.to_numeric(values, errors="coerce")
    choices = {str(values.name): numbers, f"scale/{values.name}": ranks / numbers}
    choices |= {f"{values.name}{' ²³'[p - 1].strip()}/scale": numbers**p / ranks for p in powers}
    name = min(choices, key=lambda n: (choices[n].round(6).nunique(), choices[n].min() < 1))
    ratios = choices[name].map("{:.6g}".format).replace("nan", "").rename(name)
    return values if name == values.name else ratios


def _add_parameters(runs: pd.DataFrame, values: dict[str, pd.Series]) -> None:
    rows = list(
        zip(runs["parameters"].tolist(), *map(pd.Series.tolist, values.values()), strict=True)
    )
    encoded = {}
    for row in set(rows):
        given = {name: value for name, value in zip(values, row[1:], strict=True) if value != ""}
        encoded[row] = json.dumps(json.loads(row[0]) | given, sort_keys=True)
    runs["parameters"] = [encoded[row] for row in rows]

"""Tells series from repeats, and strong scaling from weak."""

import json
import re
from unicodedata import normalize

import numpy as np
import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.store.readers import names
from perfkit.store.readers.cells import BLANK, is_numeric, value_of
from perfkit.store.readers.options import Reading
from perfkit.store.readers.table import Table, find, listed, named


def separate(runs: pd.DataFrame, rest: pd.DataFrame, table: Table, reading: Reading) -> None:
    """Set `series`, `kind` and `parameters` in `runs`, from the `rest` of their columns."""
    rest = rest.copy()
    explicit = named(rest, "series")
    if explicit:
        _extend(runs, _tidy(rest.pop(explicit), runs["ranks"]))
    settings = [n for n in rest if n in table.settings or names.key(n) in names.SETTINGS]
    for name in settings:
        rest[name] = _tidy(rest[name], runs["ranks"])
    values = {name: _values(rest[name]) for name in settings}
    asked = [find(name, table.cells.columns) for name in reading.series_column]
    for name in (name for name in asked if name in rest):
        values[name] = _values(_tidy(rest.pop(name), runs["ranks"]))
        _extend(runs, _label(name, values[name]))

    sizes = [n for n in values if names.key(n) in names.SIZES and _numeric(values[n])]
    runs["kind"] = _kinds(runs, [values[n] for n in sizes if n not in asked], table, reading)
    if (runs.groupby("series")["kind"].nunique() > 1).any():
        _extend(runs, runs["kind"])
    for name in sorted(rest.columns, key=lambda name: name not in settings):
        column = _telling(name, rest[name], name in settings, runs)
        if column is not None:
            values.setdefault(name, _values(rest[name]))
            _extend(runs, _label(str(column.name), column))
            table.notes.append(
                f"Each {column.name!r} is a series; --ignore-column {name!r} makes them repeats."
            )
    runs["series"] = runs["series"].mask(runs["series"] == "", runs["kind"])
    _add_parameters(runs, {n: v for n, v in values.items() if names.scale_unit(n) is None})


def _extend(runs: pd.DataFrame, label: "pd.Series[str]") -> None:
    runs["series"] = [f"{a} {b}".strip() for a, b in zip(runs["series"], label, strict=True)]


def _label(name: str, values: pd.Series) -> "pd.Series[str]":
    return values.map({v: f"{name}={v}" if v != "" else "" for v in values.unique()})


def _values(column: "pd.Series[str]") -> pd.Series:
    values = {
        cell: "" if cell.lower() in BLANK - {"none"} else value_of(cell) for cell in column.unique()
    }
    return pd.Series([values[cell] for cell in column], column.index, object, column.name)


def _numeric(values: pd.Series) -> bool:
    return all(not isinstance(value, str) and value > 0 for value in values.unique())


def _tidy(column: "pd.Series[str]", ranks: "pd.Series[int]") -> "pd.Series[str]":
    """Labels as they were meant: one written only atop its block, or now and then as CG for cg."""
    written = column[column != ""]
    if column.iloc[0] and 1 < len(written) < len(column) and written.is_unique:
        column = column.mask(column == "").ffill()
    usual: dict[str, str] = {}
    for label in column.value_counts().index:
        other = usual.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
        if other != label and len({*ranks[column == label]} & {*ranks[column == other]}) < 2:
            column = column.mask(column == label, other)
    return column


def _telling(
    name: str, cells: "pd.Series[str]", setting: bool, runs: pd.DataFrame
) -> pd.Series | None:
    """The column's values, if they part runs that would otherwise pass for one series."""
    scale = names.scale_unit(name)
    if not setting and (
        names.key(name) in names.LABELS or name.isdigit() or name.startswith("Unnamed")
    ):
        return None
    distinct = cells.nunique()
    if distinct == 1 or (not setting and not scale and distinct > len(cells) / 2):
        return None
    values = _values(cells)
    rows = runs[["series", "ranks", "origin", "seconds"]].assign(value=pd.factorize(values)[0])
    rows = rows[runs["seconds"].notna()]
    point = rows.groupby(["series", "ranks", "origin"])
    clashes = (point["value"].nunique() > 1).any()
    spans = rows.groupby(["series", "value"])["ranks"].nunique()
    spans = spans[spans.groupby("series").transform("size") > 1]

    if scale == "threads" or (setting and not scale):
        if clashes:
            grows = (runs["kind"] == "weak").all() or scale
            return _per_rank(values, runs["ranks"]) if grows else values
        lasting = (spans > 1).any() if names.key(name) in names.SETTINGS else (spans > 1).all()
        weak_size = (runs["kind"] == "weak").any() and _numeric(values)
        return values if len(spans) and lasting and not weak_size else None
    if not clashes:
        return None
    if scale:
        if names.key(name) in ("rank", "task", "process") and 0 in values.unique():
            raise PerfkitError(
                f"it has a row for each {name!r}, and a run lasts as long as its slowest rank. "
                f"Give one row per run, or take one rank's times with --where {name}=0."
            )
        return _per_rank(values, runs["ranks"]) if _numeric(values) else None
    if (spans > 1).mean() < 0.7 or re.search(r"\d[-/:]\d+[-/:]\d", str(values.iloc[0])):
        return None
    reported = names.OUTCOMES & {*names.words(name)} or names.timed(name) is not None
    if reported or (is_numeric(cells.iloc[0]) and distinct > 20):
        offset = np.log(rows["seconds"] / point["seconds"].transform("median"))
        by_value = pd.Series(offset).groupby([rows["series"], rows["value"]]).mean()
        regular = point["value"].nunique().min() == rows["value"].nunique()
        return values if regular and by_value.max() - by_value.min() > np.log(1.25) else None
    return values


def _per_rank(values: pd.Series, ranks: "pd.Series[int]") -> pd.Series:
    """The values, or their ratio to the scale if that is what the runs have in common."""
    if not _numeric(values):
        return values
    choices = {
        str(values.name): values,
        f"{values.name}/scale": values / ranks,
        f"scale/{values.name}": ranks / values,
        f"{values.name}²/scale": values**2 / ranks,
        f"{values.name}³/scale": values**3 / ranks,
    }
    spelt = [c.map("{:.6g}".format).rename(name) for name, c in choices.items()]
    best = min(spelt, key=lambda column: (column.nunique(), column.astype(float).min() < 1))
    return values if best.name == values.name else best


def _kinds(
    runs: pd.DataFrame, sizes: list[pd.Series], table: Table, reading: Reading
) -> "pd.Series[str] | str":
    asked = None if reading.weak is None else "weak" if reading.weak else "strong"
    if "kind" in runs:
        if asked and (runs["kind"] != asked).any():
            raise PerfkitError(
                f"it says that some runs are not {asked} scaling. Leave out --{asked}, or choose "
                "rows with --where."
            )
        return runs["kind"]
    if asked:
        table.notes.append(f"Read as {asked} scaling.")
        return asked

    kind, because = "strong", "by default"
    if len(said := {"strong", "weak"} & {*names.words(table.title)}) == 1:
        kind, because = said.pop(), "as the file's name or title says"
    elif sizes and runs["ranks"].nunique() > 1:
        size = pd.concat(sizes, axis=1).astype(float).prod(axis=1)
        if (runs["ranks"].groupby(size).nunique() == 1).all():
            per_rank = (size**power / runs["ranks"] for power in (1, 2, 3))
            sized = listed(column.name for column in sizes)
            if not any(share.max() < 1.25 * share.min() for share in per_rank):
                raise PerfkitError(f"{sized} changes with the scale. Give --weak or --strong.")
            kind, because = "weak", f"since {sized} grows with the scale"
    other = "--weak if the problem grows with the scale" if kind == "strong" else "--strong if not"
    table.notes.append(f"Read as {kind} scaling, {because}; give {other}.")
    return kind


def _add_parameters(runs: pd.DataFrame, values: dict[str, pd.Series]) -> None:
    rows = list(zip(runs["parameters"], *values.values(), strict=True))
    spelt = {}
    for row in set(rows):
        given = {name: value for name, value in zip(values, row[1:], strict=True) if value != ""}
        spelt[row] = json.dumps(json.loads(row[0]) | given, sort_keys=True)
    runs["parameters"] = [spelt[row] for row in rows]

"""Tells series from repeats."""

import json
import re
from unicodedata import normalize

import numpy as np
import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables import headings
from perfkit.importers.tables.cells import BLANK, is_numeric, value_of
from perfkit.importers.tables.kinds import kinds
from perfkit.importers.tables.table import RawTable, find, heads_blocks, listed, named

_NO_VALUE = BLANK - {"none"}  # as a preconditioner, "none" is a choice
_DATE = re.compile(r"\d[-/:.]\d+[-/:.]\d\d")


def separate(
    runs: pd.DataFrame, rest: pd.DataFrame, table: RawTable, options: ImportOptions
) -> None:
    """Set `series`, `kind` and `parameters` in `runs`, from the `rest` of their columns."""
    rest = rest.copy()
    explicit = named(rest, "series")
    if explicit:
        _extend(runs, _tidy(rest.pop(explicit), runs["ranks"]))
    settings = [
        n for n in rest.columns if n in table.settings or headings.key(n) in headings.SETTINGS
    ]
    for name in settings:
        rest[name] = _tidy(rest[name], runs["ranks"])
    values = {name: _values(rest[name]) for name in settings}
    asked = [find(name, table.cells.columns) for name in options.series_column]
    for name in (name for name in asked if name in rest):
        values[name] = _values(_tidy(rest.pop(name), runs["ranks"]))
        _extend(runs, _label(name, values[name]))

    sizes = [n for n in values if headings.key(n) in headings.SIZES and _numeric(values[n])]
    labels = rest["section"] if "section" in rest else runs["series"]
    runs["kind"] = kinds(runs, labels, [values[n] for n in sizes if n not in asked], table, options)
    if (runs.groupby("series")["kind"].nunique() > 1).any():
        _extend(runs, runs["kind"])
    for name in sorted(rest.columns, key=lambda name: name not in settings):
        column = _telling(name, rest[name], name in settings, runs, table.titled)
        if column is not None:
            values.setdefault(name, _values(rest[name]))
            _extend(runs, _label(str(column.name), column))
            table.notes.append(
                f"Each {column.name!r} is a series; --ignore-column {name!r} makes them repeats."
            )
            del rest[name]
    _note_changes(runs, rest, sizes, table)
    runs["series"] = runs["series"].mask(runs["series"] == "", runs["kind"])
    _add_parameters(runs, {n: v for n, v in values.items() if headings.scale_unit(n) is None})


def _note_changes(
    runs: pd.DataFrame, rest: pd.DataFrame, sizes: list[str], table: RawTable
) -> None:
    """Point out text that changes within a series, and sizes that do within a strong one."""
    strong = (runs["kind"] == "strong").all()
    changing = [
        name
        for name in rest.columns
        if not _labels_repeats(name)
        and (strong if name in sizes else not all(map(_is_number, rest[name].unique()[:20])))
        and (rest[name].groupby(runs["series"]).nunique() > 1).any()
    ]
    if changing:
        table.notes.append(
            f"A series has several values of {listed(changing)}. If they are different problems, "
            "give --series-column."
        )


def _is_number(cell: str) -> bool:
    return is_numeric(cell) or cell.lower() in BLANK


def _labels_repeats(name: str) -> bool:
    return headings.key(name) in headings.LABELS or name.isdigit() or name.startswith("Unnamed")


def _extend(runs: pd.DataFrame, label: "pd.Series[str]") -> None:
    runs["series"] = (runs["series"] + " " + label.astype(str)).str.strip()


def _label(name: str, values: pd.Series) -> "pd.Series[str]":
    return values.map({v: f"{name}={v}" if v != "" else "" for v in values.unique()})


def _values(column: "pd.Series[str]") -> pd.Series:
    codes, cells = pd.factorize(column)
    values = ["" if cell.lower() in _NO_VALUE else value_of(cell) for cell in cells]
    return pd.Series(np.array(values, object)[codes], column.index, object, column.name)


def _numeric(values: pd.Series) -> bool:
    return all(not isinstance(value, str) and value > 0 for value in values.unique())


def _tidy(column: "pd.Series[str]", ranks: "pd.Series[int]") -> "pd.Series[str]":
    """Labels as they were meant: one written only atop its block, or now and then as CG for cg."""
    written = column[column != ""]
    sparse = column.iloc[0] and 1 < len(written) < len(column)
    if sparse and (written.is_unique or heads_blocks(column)):
        column = column.mask(column == "").ffill()
    usual: dict[str, str] = {}
    for label in column.value_counts().index:
        other = usual.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
        if other != label and len({*ranks[column == label]} & {*ranks[column == other]}) < 2:
            column = column.mask(column == label, other)
    return column


def _telling(
    name: str, cells: "pd.Series[str]", setting: bool, runs: pd.DataFrame, titled: bool
) -> pd.Series | None:
    """The column's values, if they part runs that would otherwise pass for one series."""
    scale = headings.scale_unit(name)
    if not setting and (_labels_repeats(name) or (not scale and _DATE.search(cells.iloc[0]))):
        return None
    distinct, text = cells.nunique(), not all(map(_is_number, cells.iloc[:20]))
    if distinct == 1 or (not (setting or scale or text) and distinct > len(cells) / 2):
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
        lasting = (
            (spans > 1).any() if headings.key(name) in headings.SETTINGS else (spans > 1).all()
        )
        weak_size = (runs["kind"] == "weak").any() and _numeric(values)
        return values if len(spans) and lasting and not weak_size else None
    if not clashes:
        apart = titled and name == "section" and len(spans) and (spans > 1).all()
        return values if apart else None
    if scale:
        if headings.key(name) in ("rank", "task", "process") and 0 in values.unique():
            raise PerfkitError(
                f"it has a row for each {name!r}, and a run lasts as long as its slowest rank. "
                f"Give one row per run, or take one rank's times with --where {name}=0."
            )
        return _per_rank(values, runs["ranks"]) if _numeric(values) else None
    if (spans > 1).mean() < 0.7:
        scatter = (point["seconds"].max() / point["seconds"].min())[point["value"].nunique() > 1]
        return values if text and scatter.median() > 1.5 else None
    reported = headings.OUTCOMES & {*headings.words(name)} or headings.timed(name) is not None
    if reported or (not text and distinct > 20):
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


def _add_parameters(runs: pd.DataFrame, values: dict[str, pd.Series]) -> None:
    rows = list(
        zip(runs["parameters"].tolist(), *map(pd.Series.tolist, values.values()), strict=True)
    )
    spelt = {}
    for row in set(rows):
        given = {name: value for name, value in zip(values, row[1:], strict=True) if value != ""}
        spelt[row] = json.dumps(json.loads(row[0]) | given, sort_keys=True)
    runs["parameters"] = [spelt[row] for row in rows]

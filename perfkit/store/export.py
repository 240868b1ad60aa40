"""Tables as CSV, Markdown and LaTeX, and a source as Extra-P input. Users' text stays text."""

import json
import re
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from perfkit.errors import PerfkitError
from perfkit.store.source import Source

FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
"""The start of text that a spreadsheet would run, unless an apostrophe goes before it."""

_MARKDOWN = str.maketrans({character: rf"\{character}" for character in "\\`*_[]<>|&~$"})
_LATEX = str.maketrans(
    {
        **{character: rf"\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # or `\\` takes them
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
    }
)


def to_csv(table: pd.DataFrame) -> str:
    """Every digit of every number. A missing value is an empty cell."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell

    safe = table.apply(lambda column: column if is_numeric_dtype(column) else column.map(inert))
    # With both characters in the terminator, a cell that holds either is quoted.
    text = safe.rename(columns=inert).to_csv(index=False, lineterminator="\r\n")
    return re.sub(r'("[^"]*")|\r\n', lambda found: found[1] or "\n", text)


def to_markdown(table: pd.DataFrame) -> str:
    heading, *rows = _cells(table, _MARKDOWN)
    rule = ["---:" if right else "---" for right in _right_aligned(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, rule, *rows])


def to_latex(table: pd.DataFrame) -> str:
    """A `tabular` that needs no package."""
    heading, *rows = (" & ".join(row) + r" \\" for row in _cells(table, _LATEX))
    alignment = "".join("r" if right else "l" for right in _right_aligned(table))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", heading, r"\hline", *rows]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def _cells(table: pd.DataFrame, escapes: Mapping[int, str]) -> list[list[str]]:
    def spell(cell: object) -> str:
        if cell is None or cell is pd.NA or cell != cell:
            return "–"
        if isinstance(cell, float):
            return f"{cell:.0f}" if 1e3 <= abs(cell) < 1e12 else f"{cell:.4g}"
        return _one_line(str(cell))

    rows = [tuple(table.columns), *table.itertuples(index=False, name=None)]
    return [[spell(cell).translate(escapes) for cell in row] for row in rows]


def _right_aligned(table: pd.DataFrame) -> list[bool]:
    """Numbers, including those that the caller has already spelt."""
    return [
        is_numeric_dtype(column) or all(re.fullmatch(r"[-+–\d.,e%× ]*", str(c)) for c in column)
        for _, column in table.items()
    ]


def _one_line(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def to_extrap(source: Source) -> str:
    """The measured runs in Extra-P's text format, for `extrap --text`.

    Numeric parameters that tell the series apart become parameters of Extra-P's. Series that
    differ in any other way become call trees side by side.
    """
    runs = source.runs.query("status == 'ok' and origin == 'measured'").set_index("run")
    if runs.empty:
        raise PerfkitError(
            f"{source.name} has no measured run, and Extra-P would take any other for one. "
            "Export it with --csv, which keeps each point's origin."
        )
    points = _coordinates(runs)
    apart = points.assign(_series=runs["series"]).drop_duplicates().duplicated(list(points)).any()
    if apart or runs["kind"].nunique() > 1 or len(points.columns) == 1:
        points = points[["p"]]
    several = runs["series"].nunique() > 1 and len(points.columns) == 1
    roots = runs["series"].map(_one_line) if several else pd.Series("total", runs.index)
    order, where = np.unique(points.to_numpy(float), axis=0, return_inverse=True)

    regions = source.table("regions", runs.index).query("category != 'startup'")
    regions = regions.assign(seconds=regions["total_max"].fillna(regions["total_mean"]))
    seconds = regions.pivot(index="run", columns="region", values="seconds").reindex(runs.index)
    lines = [f"# {kind} scaling" for kind in runs["kind"].unique()]
    lines += [f"# p counts {_one_line(source.unit)}"]
    lines += [f"PARAMETER {name}" for name in points]
    lines += [f"POINTS ( {' '.join(f'{value:.15g}' for value in point)} )" for point in order]
    lines += ["METRIC time"]
    paths = ["", *(f"->{_one_line(path).replace('/', '->')}" for path in seconds.columns)]
    times = np.column_stack([runs["seconds"], seconds.to_numpy(float)])
    for root, rows in roots.groupby(roots, sort=False).indices.items():
        members = np.asarray(rows)[np.argsort(where[rows], kind="stable")]
        repeats = np.bincount(where[members], minlength=len(order))
        if not repeats.all():
            raise PerfkitError(
                f"Extra-P needs every series at the same points, and {root!r} lacks some. "
                "Export one at a time, with --where series=NAME."
            )
        spans, own = list(pairwise([0, *repeats.cumsum().tolist()])), times[members]
        for column in np.flatnonzero(~np.isnan(own).all(axis=0)):
            values = [repr(value if value == value else 0.0) for value in own[:, column].tolist()]
            lines += [f"REGION {root}{paths[column]}"]
            lines += [f"DATA {' '.join(values[start:end])}" for start, end in spans]
    return "\n".join([*lines, ""])


def _coordinates(runs: pd.DataFrame) -> pd.DataFrame:
    """The scale, as `p`, and each numeric parameter that differs between series."""
    codes, distinct = pd.factorize(runs["parameters"])
    given = pd.DataFrame(map(json.loads, distinct)).iloc[codes].set_index(runs.index)
    given = given.assign(threads=runs["threads"]).select_dtypes("number").dropna(axis=1)
    fixed = given.groupby(runs["series"]).nunique().max() == 1
    given = given.loc[:, fixed & (given.nunique() > 1)].iloc[:, :3]  # Extra-P takes four in all
    names = {name: re.sub(r"\W|(?<=^p)$", "_", name) for name in given.columns}
    return pd.concat([runs["ranks"].rename("p"), given.rename(columns=names)], axis=1)

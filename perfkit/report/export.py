"""Tables as CSV, Markdown and LaTeX. Users' text stays text."""

import re
from collections.abc import Mapping

import pandas as pd
from pandas.api.types import is_numeric_dtype

from perfkit.report.document import Table
from perfkit.store.export import FORMULA, one_line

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


def to_markdown(table: Table) -> str:
    heading, *rows = _cells(table, _MARKDOWN)
    rule = ["---" if column.text else "---:" for column in table.columns]
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, rule, *rows])


def to_latex(table: Table) -> str:
    """A `tabular` that needs no package."""
    heading, *rows = (" & ".join(row) + r" \\" for row in _cells(table, _LATEX))
    alignment = "".join("l" if column.text else "r" for column in table.columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", heading, r"\hline", *rows]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def _cells(table: Table, escapes: Mapping[int, str]) -> list[list[str]]:
    rows = zip(*([column.heading, *column.cells] for column in table.columns), strict=True)
    return [[one_line(cell).translate(escapes) for cell in row] for row in rows]

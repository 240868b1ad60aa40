"""Tells strong scaling from weak, and says how."""

import re

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables import headings
from perfkit.importers.tables.labels import is_title
from perfkit.importers.tables.table import RawTable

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


def default_note(table: RawTable) -> str:
    if re.search(r"\bweak", table.preamble, re.IGNORECASE):
        return f"{_DEFAULT} The text above the table mentions weak scaling."
    return _DEFAULT


def grows_with_scale(sizes: pd.DataFrame, ranks: "pd.Series[int]") -> bool:
    """Whether the work per rank is constant, to 10%. A size may be a square's or a cube's edge."""
    totals = [name for name in sizes.columns if headings.TOTAL_SIZES & {*headings.words(name)}]
    product = sizes.prod(axis=1)
    works = [sizes[name] for name in totals] or [product**power for power in (1, 2, 3)]
    return any((work / ranks).max() < 1.1 * (work / ranks).min() for work in works)


def _mentioned(label: str) -> str:
    said = {word.removesuffix("scaling") for word in headings.words(label)} & {"strong", "weak"}
    return said.pop() if len(said) == 1 and is_title(label) else ""

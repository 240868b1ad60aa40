"""Runs as they are parted into series, one column at a time."""

import re
from typing import NamedTuple

import pandas as pd

from perfkit.importers.tables import headings
from perfkit.importers.tables.table import RawTable


class ValuePattern(NamedTuple):
    """How a column's values lie within the series that have several."""

    varies: bool = False
    clashes: bool = False
    """Runs at one scale differ in it."""
    some_recur: bool = False
    """A value is found at several scales."""
    all_recur: bool = False


class SeriesLabels:
    """The runs, with a column of labels for each heading that parts them into series."""

    def __init__(self, runs: pd.DataFrame) -> None:
        self.runs = runs
        self.labels = pd.DataFrame({"series": runs["series"]})
        self.deciding = runs["seconds"].notna() & ~runs["serial"]
        if not self.deciding.any():
            self.deciding = runs["seconds"].notna()
        self.group = pd.Series(pd.factorize(runs["series"])[0])

    def split(self, name: str, labels: "pd.Series[str]") -> None:
        self.labels[name] = labels
        self.group = pd.Series(pd.factorize(self.group * len(labels) + pd.factorize(labels)[0])[0])

    def varies(self, values: pd.Series) -> "pd.Series[bool]":
        """For each deciding run, whether its series has several of the values."""
        codes = pd.Series(pd.factorize(values)[0])[self.deciding]
        several = codes.groupby(self.group).transform("nunique") > 1
        return several.reindex(self.runs.index, fill_value=False)

    def clashes(self, values: pd.Series) -> "pd.Series[bool]":
        """For each run, whether its series has several of the values at one scale."""
        given = values[self.deciding & (values != "")].astype(str)
        several = given.groupby([self.group, self.runs["ranks"]]).transform("nunique") > 1
        return self.group.isin(self.group[several.index[several]])

    def pattern(self, values: pd.Series) -> ValuePattern:
        rows = self.runs[["ranks", "origin"]].assign(
            group=self.group, value=pd.factorize(values)[0]
        )
        rows = rows[self.varies(values)].drop_duplicates()
        if rows.empty:
            return ValuePattern()
        recur = rows.groupby(["group", "value"])["ranks"].nunique() > 1
        clashes = rows.duplicated(["group", "ranks", "origin"]).any()
        return ValuePattern(True, bool(clashes), bool(recur.any()), bool(recur.all()))


def named_runs(series: SeriesLabels, table: RawTable) -> pd.DataFrame:
    """Name the series. A failed run joins one that it fits, and a serial run all that it fits."""
    runs, labels = series.runs, series.labels
    first = labels[~series.group.duplicated()]
    names = [" ".join(filter(None, row)) for row in first.itertuples(index=False)]
    runs["series"] = series.group.map(dict(zip(series.group[first.index], names, strict=True)))
    known = labels[series.deciding & ~series.group.where(series.deciding).duplicated()]
    parts = [runs[series.deciding]]
    for _, rows in runs[~series.deciding].groupby([series.group, "serial"]):
        own = labels.loc[rows.index[0]]
        own = own[[bool(label) and not re.search("(?i)serial|seq", label) for label in own]]
        fits = runs.loc[known.index[(known[own.index] == own).all(axis=1)], ["series", "kind"]]
        fits = fits if rows["serial"].iloc[0] else fits[:1]
        parts += [rows.assign(**fit) for _, fit in fits.iterrows()] or [rows]
    runs = pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
    others = [name for name in labels if name == "series" or headings.scale_unit(name) != "threads"]
    problems = (" ".join(filter(None, row)) for row in first[others].itertuples(index=False))
    runs["problem"] = runs["series"].map(dict(zip(names, problems, strict=True)))
    for name in ("series", "problem"):
        runs[name] = runs[name].mask(runs[name] == "", runs["kind"])
    if runs["serial"].any():
        table.notes.append("Read the serial run as the baseline, at a scale of 1.")
        based = runs["series"].isin(runs["series"][runs["serial"]])
        alone = based & ~runs["serial"] & (runs["ranks"] == 1)
        runs.loc[alone, ["series", "problem"]] += " (parallel, on 1)"
    return runs

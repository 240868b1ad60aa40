"""A comparison of two studies as text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isnan
from typing import Any

import pandas as pd

from perfkit.analysis.scaling.compare import Comparison
from perfkit.cli._output import heading, paragraph, records, table
from perfkit.units import MISSING, number, plural

SHOWN_REGIONS = 12

Rows = Sequence[dict[str, Any]]


def comparison_lines(
    comparison: Comparison, notes: Sequence[str], unit: str, threshold: float
) -> Iterator[str]:
    yield from map(paragraph, notes)
    regions = comparison.regions[~comparison.regions["verdict"].isin(["same", "unclear"])]
    moved = (regions["after"].fillna(0) - regions["before"].fillna(0)).abs()
    changed = _by_series(regions.loc[moved.sort_values(ascending=False, kind="stable").index])
    for series, points in _by_series(comparison.points).items():
        yield heading(f"{series}: seconds before and after")
        yield table(_times(points, unit) | _test(points), left=["origin", "verdict"])
        if rows := changed[series][:SHOWN_REGIONS]:
            count = len(changed[series])
            shown = f" ({len(rows)} of {count:,}; --json has all)" if count > len(rows) else ""
            yield f"\nRegions that changed, largest change first{shown}"
            names = {name: [row[name] for row in rows] for name in ("verdict", "region")}
            yield table(_times(rows, unit) | names, left=["origin", "verdict", "region"])
    yield ""
    yield from map(paragraph, _conclusion(comparison, unit, threshold))


def _conclusion(comparison: Comparison, unit: str, threshold: float) -> Iterator[str]:
    for row in records(comparison.broken):
        place = f"{row['series']} on {plural(row['ranks'], unit)}"
        yield f"Regression: every run of {place} now fails. {row['cause']}"
    verdicts = comparison.points["verdict"]
    slower, faster, unclear = ((verdicts == name).sum() for name in ("slower", "faster", "unclear"))
    of_all, beyond = f"of {plural(len(verdicts), 'points')}", f"by more than {100 * threshold:g}%"
    if slower:
        yield f"Regression: {slower:,} {of_all} got significantly slower, {beyond}."
    elif not comparison.regressed:
        yield f"No regression: no point got significantly slower, {beyond}."
    if faster:
        yield f"Improvement: {faster:,} {of_all} got significantly faster."
    if unclear:
        yield f"Noise leaves {plural(unclear, 'points')} unclear; more repeats would tell."


def _by_series(rows: pd.DataFrame) -> dict[str, list[dict[str, Any]]]:
    found = defaultdict(list)
    for row in records(rows):
        found[row["series"]].append(row)
    return found


def _times(rows: Rows, unit: str) -> dict[str, list[str]]:
    return {
        unit: [f"{row['ranks']:,}" for row in rows],
        "origin": [row["origin"] for row in rows],
        "before": [number(row["before"]) for row in rows],
        "after": [number(row["after"]) for row in rows],
        "change": [_signed(row["change"]) for row in rows],
    }


def _test(rows: Rows) -> dict[str, list[str]]:
    return {
        "90% interval": [f"{_signed(row['low'])} to {_signed(row['high'])}" for row in rows],
        "p": [_probability(row["p_value"]) for row in rows],
        "verdict": [row["verdict"] for row in rows],
    }


def _probability(p: float) -> str:
    return MISSING if isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _signed(change: float) -> str:
    return MISSING if isnan(change) else f"{change:+.1%}"

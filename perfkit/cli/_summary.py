"""A study as text: for each series its scaling, its breakdown and the verdict.

Each table is spelt once for all series, of which a user's file may hold thousands.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from perfkit.analysis.breakdown.lines import hot_lines
from perfkit.analysis.diagnosis.verdict import Diagnosis
from perfkit.analysis.scaling.doubts import doubts
from perfkit.analysis.scaling.points import POINT, largest_points
from perfkit.analysis.scaling.tables import TIMERS, spelt_points
from perfkit.analysis.throughput.instances import trials
from perfkit.cli._instances import print_trials
from perfkit.cli._output import Columns, heading, paragraph, print_lines, print_paragraph, table
from perfkit.store.schema import CATEGORIES, UNMARKED
from perfkit.study import Study, fit
from perfkit.units import MISSING, amount, capital, number, percent, plural, scale

POP_HEADINGS = {
    "load_balance": "load balance",
    "communication_efficiency": "communication",
    "serialisation": "serialisation",
    "transfer": "transfer",
    "parallel_efficiency": "parallel",
    "computation_scaling": "computation scaling",
}
SHOWN_REGIONS, SHOWN_FAILURES = 8, 10


def print_summary(
    study: Study, *, baseline: int | None = None, region: str | None = None, failures: bool = True
) -> None:
    points = study.scaling(baseline=baseline, region=region)
    for note in study.source.notes:
        print_paragraph(note)
    print_warnings(study, failures)
    print_trials(together := trials(study.source))

    unit, scaling = study.source.unit, _Scaling(study, points, region)
    titles = largest_points(points)[["series", "kind", "baseline", "ranks", "origin"]]
    details = None if region else _Details(study, points, baseline)
    for series, kind, base, ranks, origin in titles.to_numpy(object).tolist():
        at, largest = scaling.rows[series], scale(ranks, unit, origin)
        if together and len(at) == 1 and details:  # instances, which show no scaling
            lines = [heading(f"{series}: where the time went"), *scaling.breakdown(at)]
            lines += details.regions(series, largest)
        else:
            lines = [heading(f"{series}: {kind} scaling against {plural(base, unit)}")]
            lines += [*scaling.times(series), *scaling.breakdown(at)]
            lines += details.of(series, largest) if details else []
        print_lines(lines)


def print_warnings(study: Study, failures: bool = True) -> None:
    unit, failed = study.source.unit, study.runs[study.runs["status"] == "failed"]
    lines = [f"warning: {warning}" for warning in doubts(study.runs, unit)]
    if failures:
        if len(failed) > SHOWN_FAILURES:
            lines.append(f"{len(failed):,} runs failed. The last {SHOWN_FAILURES}:")
        for run in failed.tail(SHOWN_FAILURES).to_dict("records"):
            place = f"{run['series']}, {plural(run['ranks'], unit)}"
            lines.append(f"Run {run['run']} ({place}) failed. {run['cause']}")
    for line in lines:
        print_paragraph(line, err=True)


class _Scaling:
    """The tables that one region has, as well as the whole program."""

    def __init__(self, study: Study, points: pd.DataFrame, region: str | None) -> None:
        unit = study.source.unit
        self.rows = _rows(points)
        spelt = spelt_points(points.assign(threads=1), unit)  # a series' name has its threads
        spelt.pop("Series", None)
        self._times = {unit: spelt.pop(capital(unit))}
        self._times |= {name.lower().removesuffix(" time"): cells for name, cells in spelt.items()}
        inside = f"the slowest rank's time in {region!r}"
        self._timers = [inside if region else TIMERS[t] for t in points["timer"].to_numpy()]
        machines = study.runs[["series", "machine"]].dropna().groupby("series")["machine"]
        self._machines = machines.unique().to_dict()

        self._breakdown: dict[str, list[str]] = {}
        if points[list(CATEGORIES)].notna().any(axis=None):
            self._breakdown = _scale(points, unit) | {c: _cells(points[c]) for c in CATEGORIES}
            if "outside_solver" in points:
                self._breakdown["outside solver"] = _cells(points["outside_solver"])

    def times(self, series: str) -> Iterator[str]:
        at = self.rows[series]
        columns, median = _part(self._times, at), ""
        if len(repeats := set(columns["runs"])) == 1:  # said once, to save a column
            del columns["runs"]
            median = (
                ", from one run each" if "1" in repeats else f", the median of {max(repeats)} runs"
            )
        yield paragraph(f"Seconds are {self._timers[at[0]]}{median}.")
        for machine in self._machines.get(series, ()):
            yield paragraph(f"Emulated points were replayed on the machine {machine!r}.")
        yield table(columns, left=["origin"])

    def breakdown(self, at: list[int]) -> Iterator[str]:
        columns = _part(self._breakdown, at)
        unknown = [category for category in CATEGORIES if category not in columns]
        if len(unknown) < len(CATEGORIES):
            remark = f" ({', '.join(unknown)}: not measured)" if unknown else ""
            yield "\n" + paragraph(f"Mean seconds per rank{remark}")
            yield table(columns, left=["origin"])


class _Details:
    """What is said only of the whole program."""

    def __init__(self, study: Study, points: pd.DataFrame, baseline: int | None) -> None:
        self._diagnoses = {found.series: found for found in study.diagnose(baseline=baseline)}
        self._laws = fit(study).sentences

        pop = study.efficiencies(baseline=baseline)
        self._pop_rows = _rows(pop := pop[pop.groupby("series")["ranks"].transform("max") > 1])
        self._pop = _scale(pop, study.source.unit)
        self._pop |= {title: _cells(pop[name], percent) for name, title in POP_HEADINGS.items()}

        regions = study.regions.merge(largest_points(points)[POINT])
        regions = regions[regions["category"] != "startup"].dropna(subset="self_mean")
        regions = regions.sort_values("self_mean", ascending=False, kind="stable")
        self._region_rows = _rows(regions := regions.groupby("series").head(SHOWN_REGIONS))
        self._regions = {
            "mean": _cells(regions["self_mean"]),
            "slowest": _cells(regions["self_max"]),
            "calls": _cells(regions["calls"].where(regions["calls"] > 0), amount),
            "category": _cells(regions["category"], str),
            "region": _cells(regions["region"], str),
        }
        self._lines = dict(list(hot_lines(study.source).groupby("series")))

    def of(self, series: str, largest: str) -> Iterator[str]:
        if series in self._pop_rows:
            yield "\nPOP efficiencies"
            yield table(_part(self._pop, self._pop_rows[series]), left=["origin"])
        yield from self.regions(series, largest)
        if series in self._lines:
            yield from _hot_lines(self._lines[series])
        yield ""
        yield from map(paragraph, (self._laws[series], *self._diagnoses[series].verdict))

    def regions(self, series: str, largest: str) -> Iterator[str]:
        if len(at := self._region_rows.get(series, [])) > 1:
            columns = _part(self._regions, at)
            yield f"\nCostliest regions on {largest}, in self seconds"
            yield table(columns, left=["category", "region"])
            if set(columns["region"]) <= {UNMARKED, "MPI", "MPI-IO"}:
                yield from _functions(self._diagnoses[series])


def _functions(diagnosis: Diagnosis) -> Iterator[str]:
    """For a program that marks no regions."""
    if functions := diagnosis.functions:
        yield "\nCostliest MPI functions there, per rank"
        columns = {
            "seconds": [number(f.seconds) for f in functions],
            "calls": [amount(f.calls) for f in functions],
            "bytes each": [amount(f.bytes / f.calls) if f.bytes else MISSING for f in functions],
            "function": [f.function for f in functions],
        }
        yield table(columns, left=["function"])


def _hot_lines(lines: pd.DataFrame) -> Iterator[str]:
    yield f"\nScalene's hot lines on {plural(lines['ranks'].iloc[0], 'ranks')}, in seconds"
    columns = {name: _cells(lines[name]) for name in ("python", "native", "system")}
    if lines["peak_bytes"].notna().any():
        columns["MiB"] = _cells(lines["peak_bytes"] / 2**20)
    places = zip(lines["file"], lines["line"], lines["code"], strict=True)
    columns["line"] = [
        f"{file.rpartition('/')[2]}:{line}  {code[:60]}" for file, line, code in places
    ]
    yield table(columns, left=["line"])


def _rows(rows: pd.DataFrame) -> dict[Any, list[int]]:
    """The positions of each series' rows."""
    found: dict[Any, list[int]] = {}
    for position, series in enumerate(rows["series"].to_numpy()):
        found.setdefault(series, []).append(position)
    return found


def _part(columns: Columns, at: list[int]) -> dict[str, list[str]]:
    """Some rows, without the columns that are empty in them."""
    chosen = {name: [cells[row] for row in at] for name, cells in columns.items()}
    return {name: cells for name, cells in chosen.items() if cells.count(MISSING) < len(at)}


def _scale(rows: pd.DataFrame, unit: str) -> dict[str, list[str]]:
    return {unit: _cells(rows["ranks"], "{:,}".format), "origin": _cells(rows["origin"], str)}


def _cells(values: Iterable[object], spell: Callable[..., str] = number) -> list[str]:
    return [MISSING if value is None or value != value else spell(value) for value in values]

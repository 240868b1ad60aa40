"""A study as text: for each series its scaling, its breakdown and the verdict."""

from collections.abc import Callable, Iterable

import click
import pandas as pd

from perfkit.analysis.breakdown.lines import hot_lines
from perfkit.analysis.scaling.doubts import doubts
from perfkit.analysis.scaling.points import POINT
from perfkit.analysis.scaling.tables import spelt_points
from perfkit.analysis.throughput.instances import trials
from perfkit.analysis.units import MISSING, capital, counting, number, percent
from perfkit.cli._instances import print_trials
from perfkit.cli._output import print_paragraph, print_table, printable
from perfkit.store.schema import CATEGORIES
from perfkit.study import Study, fit

TIMERS = {
    "recorded": "the slowest rank's time outside startup",
    "program": "the time that the program printed",
    "wall": "the slowest process's wall time, since nothing could be recorded",
}
POP_HEADINGS = {
    "load_balance": "load balance",
    "communication_efficiency": "communication",
    "serialisation": "serialisation",
    "transfer": "transfer",
    "parallel_efficiency": "parallel",
    "computation_scaling": "computation scaling",
}
SHOWN_REGIONS = 8


def print_summary(
    study: Study, *, baseline: int | None = None, region: str | None = None, failures: bool = True
) -> None:
    unit = study.source.unit
    points = study.scaling(baseline=baseline, region=region)
    diagnoses, laws = {}, {}
    if region is None:
        points = points.merge(study.efficiencies(baseline=baseline), on=POINT, how="left")
        diagnoses = {diagnosis.series: diagnosis for diagnosis in study.diagnose(baseline=baseline)}
        laws = fit(study).sentences
    lines = hot_lines(study.source)

    for note in study.source.notes:
        print_paragraph(note)
    for warning in doubts(study.runs, unit):
        print_paragraph(f"warning: {warning}", err=True)
    if failures:
        for run in study.runs[study.runs["status"] == "failed"].tail(10).to_dict("records"):
            place = f"{run['series']}, {counting(run['ranks'], unit)}"
            print_paragraph(f"Run {run['run']} ({place}) failed. {run['cause']}", err=True)

    print_trials(together := trials(study.source))
    # Spelt and grouped once: a user's table may hold thousands of series.
    spelt = spelt_points(points.assign(threads=1), unit)  # a series' name has its threads
    spelt.pop("Series", None)
    spelt = {unit: spelt.pop(capital(unit)), **{k.lower(): cells for k, cells in spelt.items()}}
    records = points[["kind", "baseline", "timer"]].to_dict("records")
    machines = study.runs[["series", "machine"]].dropna().groupby("series")["machine"].unique()
    detailed = {*points["series"][points[list(CATEGORIES)].notna().any(axis=1)], *lines["series"]}
    detailed |= set(study.regions["series"][study.regions.duplicated(POINT)])

    for series, at in points.groupby("series", sort=False).indices.items():
        first, name = records[at[0]], printable(str(series))
        if together and len(at) == 1 and region is None:  # instances, which show no scaling
            click.secho(f"\n{name}: where the time went", bold=True)
            _print_breakdown(points.iloc[at], unit)
            _print_regions(study, points.iloc[at[0]], unit)
            continue
        against = f"{first['kind']} scaling against {counting(first['baseline'], unit)}"
        click.secho(f"\n{name}: {against}", bold=True)
        timed = f"the slowest rank's time in {region!r}" if region else TIMERS.get(first["timer"])
        if timed:
            click.echo(f"Seconds are {timed}.")
        for machine in machines.get(series, ()):
            click.echo(f"Emulated points were replayed on the machine {machine!r}.")
        print_table({k: [cells[i] for i in at] for k, cells in spelt.items()}, left=["origin"])
        if series in detailed:
            _print_breakdown(rows := points.iloc[at], unit)
            if region is None:
                _print_efficiencies(rows, unit)
                _print_regions(study, rows.iloc[-1], unit)
                _print_lines(lines[lines["series"] == series])
        if region is None:
            click.echo()
            for sentence in (laws[str(series)], *diagnoses[str(series)].verdict):
                print_paragraph(sentence)


def _print_breakdown(rows: pd.DataFrame, unit: str) -> None:
    if rows[list(CATEGORIES)].isna().all(axis=None):
        return
    columns = {name: _cells(rows[name], number, "not measured") for name in CATEGORIES}
    if "outside_solver" in rows and rows["outside_solver"].notna().any():
        columns["outside solver"] = _cells(rows["outside_solver"], number)
    click.echo("\nMean seconds per rank")
    print_table({**_scale(rows, unit), **columns}, left=["origin"])


def _print_efficiencies(rows: pd.DataFrame, unit: str) -> None:
    if rows["parallel_efficiency"].notna().any() and rows["ranks"].max() > 1:
        click.echo("\nPOP efficiencies")
        known = (name for name in POP_HEADINGS if rows[name].notna().any())
        columns = {POP_HEADINGS[name]: _cells(rows[name], percent) for name in known}
        print_table({**_scale(rows, unit), **columns}, left=["origin"])


def _print_regions(study: Study, point: "pd.Series[float]", unit: str) -> None:
    regions = study.regions
    here = (regions[POINT] == point[POINT]).all(axis=1) & (regions["category"] != "startup")
    if here.sum() > 1:
        costly = regions[here].nlargest(SHOWN_REGIONS, "self_mean")
        click.echo(f"\nCostliest regions on {counting(int(point['ranks']), unit)}, in self seconds")
        columns = {
            "mean": _cells(costly["self_mean"], number),
            "slowest": _cells(costly["self_max"], number),
            "calls": _cells(costly["calls"], "{:,.0f}".format),
            "category": _cells(costly["category"], str),
            "region": list(costly["region"]),
        }
        print_table(columns, left=["category", "region"])


def _print_lines(lines: pd.DataFrame) -> None:
    if len(lines):
        click.echo(
            f"\nScalene's hot lines on {counting(lines['ranks'].iloc[0], 'ranks')}, in seconds"
        )
        columns = {name: _cells(lines[name], number) for name in ("python", "native", "system")}
        if lines["peak_bytes"].notna().any():
            columns["MiB"] = _cells(lines["peak_bytes"] / 2**20, number)
        places = zip(lines["file"], lines["line"], lines["code"], strict=True)
        columns["line"] = [
            f"{file.rpartition('/')[2]}:{line}  {code[:60]}" for file, line, code in places
        ]
        print_table(columns, left=["line"])


def _scale(rows: pd.DataFrame, unit: str) -> dict[str, list[str]]:
    return {unit: _cells(rows["ranks"], "{:,}".format), "origin": list(rows["origin"])}


def _cells(
    values: Iterable[object], spell: Callable[..., str], missing: str = MISSING
) -> list[str]:
    return [missing if value is None or value != value else spell(value) for value in values]

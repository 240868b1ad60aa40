"""A workload's own results, from the run that is examined."""

from collections.abc import Iterator
from typing import Any

from perfkit.analysis.scaling.points import counted
from perfkit.analysis.throughput.score import as_they_finish, throughput
from perfkit.analysis.units import counting, number
from perfkit.dashboards.figures.results import curves_figure, field_figure
from perfkit.dashboards.figures.throughput import instances_figure, throughput_figure
from perfkit.dashboards.findings import MOST_SERIES, Findings
from perfkit.dashboards.markup import Content, Plot, element
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import chart, group, key_figures


def results(findings: Findings, view: View) -> Iterator[Content]:
    runs = counted(findings.study.runs).sort_values(["ranks", "run"], ascending=False)
    yield _throughput(findings, view)
    for series in findings.shown(view):
        for run, ranks in runs.loc[runs["series"] == series, ["run", "ranks"]].to_numpy():
            if reported := findings.source.results(int(run)):
                aside = f"run {run}, on {counting(ranks, findings.unit)}"
                yield group(series, _summaries(series, reported), aside=aside)
                yield group("", _fields(series, reported), columns=4)
                break


def _throughput(findings: Findings, view: View) -> Iterator[Content]:
    """The instances of each series' latest run that has any."""
    instances = findings.source.table("instances", findings.study.runs["run"])
    runs = findings.study.runs[findings.study.runs["run"].isin(instances["run"])]
    for series, run in runs.groupby("series", sort=False)["run"].last().head(MOST_SERIES).items():
        rows = instances[instances["run"] == run].astype({"counted": bool})
        if rows["stop"].isna().all() or view.series not in ("", series):
            continue
        late = rows["reason"].astype(str).str.endswith("after throughput peaked")
        minutes = rows["stop"].max() > 600
        spans = instances_figure(rows, minutes)
        rates = throughput_figure(as_they_finish(rows[rows["counted"] | late]), minutes)
        charts = [
            chart(Plot(f"instances-{series}", "Instances over time", spans)),
            chart(
                Plot(f"throughput-{series}", "Throughput as they finish", rates),
                "What the throughput would be, had the run ended with that instance.",
            ),
        ]
        aside = f"{rows['counted'].sum():,} of {counting(len(rows), 'instances')} count"
        for rate in throughput(rows)["models_per_minute"]:
            aside += f": {number(rate)} per minute"
        yield group(str(series), charts, aside=aside)


def _summaries(series: str, reported: list[dict[str, Any]]) -> Iterator[Content]:
    values = {r["name"]: r["value"] for r in reported if r["form"] == "value"}
    if values:
        spelt = {name: v if isinstance(v, str) else _spelt(v) for name, v in values.items()}
        yield element("div.card.wide", key_figures(spelt))
    curves = [r for r in reported if r["form"] == "curve" and r["x"]]
    for name in dict.fromkeys(curve["name"] for curve in curves):
        figure = curves_figure([curve for curve in curves if curve["name"] == name])
        yield chart(Plot(f"{name}-{series}", name, figure))


def _fields(series: str, reported: list[dict[str, Any]]) -> Iterator[Content]:
    fields = {r["name"]: r for r in reported if r["form"] == "field"}
    for name, field in fields.items():
        figure = field_figure(field, [f for f in fields.values() if f["group"] == field["group"]])
        yield chart(Plot(f"{name}-{series}", name, figure))


def _spelt(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"

"""A workload's own results, from the latest of its largest runs."""

from collections.abc import Iterator
from typing import Any

from perfkit.dashboards.figures.results import curves_figure, field_figure
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content, Plot, element
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import chart, group, key_figures
from perfkit.units import plural


def results(findings: Findings, view: View) -> Iterator[Content]:
    for series in findings.shown(view):
        runs = findings.details(series).study.runs
        runs = runs.loc[(runs["series"] == series) & (runs["status"] == "ok"), ["ranks", "run"]]
        for ranks, run in sorted(runs.to_numpy().tolist(), reverse=True):
            if reported := findings.source.results(run):
                aside = f"run {run}, on {plural(ranks, findings.unit)}"
                yield group(series, _summaries(series, reported), aside=aside)
                yield group("", _fields(series, reported), columns=4)
                break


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

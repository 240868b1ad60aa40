"""A workload's own results, from the latest of its largest runs."""

from collections.abc import Iterator
from typing import Any

from perfkit.frames import by_series
from perfkit.report.document import Card, Chart, Content, Group, KeyFigures
from perfkit.report.figures.results import curves_figure, field_figure
from perfkit.report.view import View
from perfkit.study import Study
from perfkit.units import plural


def content(study: Study, view: View) -> Iterator[Content]:
    runs = view.shown(study).runs
    for series, own in by_series(
        runs.loc[runs["status"] == "ok", ["ranks", "run", "series"]]
    ).items():
        for ranks, run, _ in sorted(own, reverse=True):
            if reported := study.results(run):
                aside = f"run {run}, on {plural(ranks, study.unit)}"
                yield Group(series, _values(reported), aside, across=1)
                yield Group("" if _values(reported) else series, _curves(series, reported))
                yield Group("", _fields(series, reported), across=4)
                break


def _values(reported: list[dict[str, Any]]) -> Card | None:
    values = {r["name"]: _written(r["value"]) for r in reported if r["form"] == "value"}
    return Card("", KeyFigures(values)) if values else None


def _curves(series: str, reported: list[dict[str, Any]]) -> Iterator[Chart]:
    curves = [r for r in reported if r["form"] == "curve" and r["x"]]
    for name in dict.fromkeys(curve["name"] for curve in curves):
        yield Chart(
            f"{name}-{series}", name, curves_figure([c for c in curves if c["name"] == name])
        )


def _fields(series: str, reported: list[dict[str, Any]]) -> Iterator[Chart]:
    fields = {r["name"]: r for r in reported if r["form"] == "field"}
    for name, field in fields.items():
        figure = field_figure(field, [f for f in fields.values() if f["group"] == field["group"]])
        yield Chart(f"{name}-{series}", name, figure)


def _written(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"

"""POP's efficiencies, in the hierarchy in which they multiply."""

from collections.abc import Iterator

import pandas as pd

from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content, Element, element
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import card, exports, file_name, group, table
from perfkit.units import capital, percent

# Each metric's name, and its depth in the hierarchy.
METRICS = {
    "parallel_efficiency": ("Parallel efficiency", 0),
    "load_balance": ("Load balance", 1),
    "communication_efficiency": ("Communication efficiency", 1),
    "serialisation": ("Serialisation", 2),
    "transfer": ("Transfer", 2),
    "computation_scaling": ("Computation scaling", 0),
}
GRADES = {0.9: "good", 0.8: "fair", 0.6: "weak"}
CAPTION = (
    "Parallel efficiency is the share of time spent outside MPI, and the product of the two below "
    "it. Computation scaling falls when the work itself grows. Orange is under 80%."
)


def efficiencies(findings: Findings, view: View) -> Iterator[Content]:
    cards = []
    for series in findings.shown(view):
        points = findings.details(series).efficiencies
        if len(points := points[points["series"] == series]):
            cards.append(_card(series, points, findings.unit))
    yield group("", cards)


def _card(series: str, points: pd.DataFrame, unit: str) -> Element:
    metrics = [m for m in METRICS if m in points and points[m].notna().any()]
    columns: dict[str, list[Content]] = {
        capital(unit): [element(f"span.depth-{METRICS[m][1]}", METRICS[m][0]) for m in metrics]
    }
    for point in points.to_dict("records"):
        origin = "" if point["origin"] == "measured" else f" {point['origin']}"
        columns[f"{point['ranks']:,}{origin}"] = [_graded(point[m]) for m in metrics]
    exact = points[["ranks", "origin", *metrics]].rename(columns={"ranks": unit})
    spelt = exact.assign(**{m: exact[m].map(percent) for m in metrics})
    saves = exports(file_name(f"pop-{series}"), exact, spelt)
    content = element("div.graded", table(columns, text=[capital(unit)]))
    return card(series, content, caption=CAPTION, saves=saves, wide=len(points) > 6)


def _graded(fraction: float) -> Content:
    if pd.isna(fraction):
        return percent(fraction)
    grade = next((name for floor, name in GRADES.items() if round(fraction, 2) >= floor), "poor")
    return element(f"span.grade.{grade}", percent(fraction))

"""The scaling table and its three figures."""

from collections.abc import Iterator

import pandas as pd

from perfkit.analysis.units import cost_unit, number, percent
from perfkit.dashboards.figures.scaling import TITLES, scaling_plot
from perfkit.dashboards.figures.style import LINES
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content
from perfkit.dashboards.widgets import card, chart, download, group, origin_tag, table
from perfkit.store.export import to_csv


def scaling_table(findings: Findings) -> Iterator[Content]:
    points = findings.points
    if len(points):
        columns: dict[str, list[Content]] = {
            "Series": list(points["series"]),
            findings.unit.capitalize(): [f"{r:,}" for r in points["ranks"]],
            "Seconds": list(map(number, points["seconds"])),
            "Speedup": list(map(number, points["speedup"])),
            "Efficiency": list(map(percent, points["efficiency"])),
            cost_unit(findings.unit): list(map(number, points["core_hours"])),
            "Origin": list(map(origin_tag, points["origin"])),
        }
        saves = download("CSV", "scaling.csv", to_csv(points))
        yield card("Points", table(columns, text=["Series", "Origin"]), saves=saves)


def scaling_figures(findings: Findings) -> Iterator[Content]:
    for kind, points in findings.points.groupby("kind", sort=False):
        for index, part in points.groupby(pd.factorize(points["series"])[0] // len(LINES)):
            suffix = f"{kind}-{index + 1}" if index else kind
            plots = (
                scaling_plot(f"{title.lower()}-{suffix}", measure, part, part[:0], findings.unit)
                for measure, title in TITLES.items()
            )
            yield group(f"{kind} scaling".capitalize(), map(chart, plots), columns=3)

"""Time, speedup and efficiency, for each kind of scaling."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfkit.analysis.scaling.ranges import predicted_points
from perfkit.dashboards.figures.scaling import TITLES, scaling_plot
from perfkit.dashboards.figures.style import LINES
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import chart, group
from perfkit.units import plural

KINDS = {"strong": "the same problem", "weak": "the problem grows in step"}


def scaling(findings: Findings, view: View) -> Iterator[Content]:
    points = findings.drawn(view)
    points = points[points.groupby("series")["ranks"].transform("nunique") > 1]
    for kind, of_kind in points.groupby("kind", sort=False):
        names = of_kind["series"].unique()
        for first in range(0, len(names), len(LINES)):  # a figure has as many series as colours
            part = of_kind[of_kind["series"].isin(names[first : first + len(LINES)])]
            yield _three_figures(findings, part, str(kind), f"-{first}" if first else "")


def _three_figures(findings: Findings, points: pd.DataFrame, kind: str, suffix: str) -> Content:
    curves, several = _curves(findings, points), points["series"].nunique() > 1
    plots = [
        scaling_plot(f"{title.lower()}-{kind}{suffix}", measure, points, curves, findings.unit)
        for measure, title in TITLES.items()
    ]
    bases = " or ".join(plural(b, findings.unit) for b in points["baseline"].unique())
    laws = [
        f"{series}: " * several + findings.details(series).fit.sentences[series]
        for series in curves["series"].unique()
    ]
    return group(
        f"{kind} scaling".capitalize(),
        map(chart, plots),
        columns=3,
        aside=f"{KINDS[kind]}, against {bases}",
        notes=["Bars and bands are 90% intervals.", *laws],
    )


def _curves(findings: Findings, points: pd.DataFrame) -> pd.DataFrame:
    """Each series' model, over the span of its points."""
    curves = [points[:0]]
    for series, ranks in points["ranks"].groupby(points["series"], sort=False):
        if model := findings.details(str(series)).fit.models.get(str(series)):
            counts = np.union1d(np.geomspace(ranks.min(), ranks.max(), 50), ranks)
            curves.append(predicted_points(model, findings.points_of(series), counts))
    return pd.concat(curves)

"""Time, speedup and efficiency, for each kind of scaling."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfkit.analysis.ranges import predicted_points
from perfkit.analysis.units import counting
from perfkit.dashboards.figures.scaling import TITLES, scaling_plot
from perfkit.dashboards.figures.style import LINES
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import chart, group

KINDS = {"strong": "the same problem", "weak": "the problem grows in step"}


def scaling(findings: Findings, view: View) -> Iterator[Content]:
    points = findings.with_predictions(view)
    points = points[points["series"].isin(list(findings.shown(view)))]
    points = points[points.groupby("series")["ranks"].transform("nunique") > 1]
    for kind, of_kind in points.groupby("kind", sort=False):
        # As many series share a figure as there are colours.
        for index, part in of_kind.groupby(pd.factorize(of_kind["series"])[0] // len(LINES)):
            suffix = f"{kind}-{index}" if index else kind
            modelled = _curves(findings, part)
            plots = [
                scaling_plot(f"{title.lower()}-{suffix}", measure, part, modelled, findings.unit)
                for measure, title in TITLES.items()
            ]
            bases = " or ".join(counting(b, findings.unit) for b in part["baseline"].unique())
            aside = f"{KINDS[str(kind)]}, against {bases}"
            laws = [f"{s}: {findings.fit.sentences[s]}" for s in modelled["series"].unique()]
            notes = ["Bars and bands are 90% intervals.", *laws]
            title = f"{kind} scaling".capitalize()
            yield group(title, map(chart, plots), columns=3, aside=aside, notes=notes)


def _curves(findings: Findings, points: pd.DataFrame) -> pd.DataFrame:
    """Each series' model, over the span of its points."""
    curves = [points[:0]]
    for series, ranks in points["ranks"].groupby(points["series"], sort=False):
        if model := findings.fit.models.get(str(series)):
            counts = np.union1d(np.geomspace(ranks.min(), ranks.max(), 50), ranks)
            curves.append(predicted_points(model, findings.series[str(series)], counts))
    return pd.concat(curves)

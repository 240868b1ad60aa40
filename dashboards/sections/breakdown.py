"""Where each series' time goes as it scales."""

from collections.abc import Iterator

import pandas as pd

from perfkit.analysis.scaling.points import POINT
from perfkit.dashboards.figures.breakdown import WORK, parts_figure, stacked_figure
from perfkit.dashboards.findings import Findings
from perfkit.dashboards.markup import Content, Plot
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import chart, group

PASSES = {"forward": "Forward", "backward": "Backward"}
SOLVER = {"inside_solver": "Inside", "outside_solver": "Outside"}


def breakdown(findings: Findings, view: View) -> Iterator[Content]:
    for series in findings.shown(view):
        points = findings.points_of(series)
        points = points.merge(findings.details(series).splits, on=POINT, how="left")
        yield group(series, _charts(series, points, findings.unit))


def _charts(series: str, points: pd.DataFrame, unit: str) -> Iterator[Content]:
    divided = points[points[WORK].sum(axis=1) > 0]
    if len(divided) and (divided[WORK] > 0).any().sum() > 1:
        unmeasured = divided["communication"].isna().any()
        yield chart(
            Plot(
                f"breakdown-{series}",
                "Time by category",
                stacked_figure(divided, unit, shares=False),
            ),
            "Mean over ranks, without startup."
            + (" Communication was not measured, so it counts as work." if unmeasured else ""),
        )
        yield chart(
            Plot(
                f"shares-{series}", "Share by category", stacked_figure(divided, unit, shares=True)
            ),
            "Communication is all time inside MPI calls, waiting included.",
        )
    if points["forward"].notna().any():
        yield chart(
            Plot(
                f"passes-{series}", "Forward against backward", parts_figure(points, PASSES, unit)
            ),
            "Each pass with everything inside it. Backward does not include forward.",
        )
    if points["inside_solver"].notna().any():
        figure = parts_figure(points, SOLVER, unit)
        yield chart(
            Plot(f"solver-{series}", "Inside and outside the solver", figure),
            "The linear solver with its own communication, against all other time.",
        )

"""A study's analyses, each made once and shared by the sections that show it."""

from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

import pandas as pd

from perfkit.analysis.breakdown.passes import pass_split
from perfkit.analysis.diagnosis.verdict import Diagnosis
from perfkit.analysis.prediction.forecast import Fit
from perfkit.analysis.scaling.points import POINT, in_order
from perfkit.analysis.scaling.ranges import predicted_points, with_ranges
from perfkit.analysis.scaling.tables import cost_column
from perfkit.analysis.throughput.instances import Trial, trials
from perfkit.dashboards.view import View, point_name
from perfkit.study import Study, fit

MOST_SERIES = 14  # drawn on one page


class Findings:
    def __init__(self, study: Study, baseline: int | None = None) -> None:
        self.study = study
        self.source = study.source
        self.unit = study.source.unit
        self.baseline = baseline
        self.predictions = lru_cache(maxsize=4 * MOST_SERIES)(self._predictions)

    @cached_property
    def points(self) -> pd.DataFrame:
        points = with_ranges(self.study.scaling(baseline=self.baseline))
        return points.assign(name=[point_name(*key) for key in points[POINT].to_numpy()])

    @cached_property
    def series(self) -> dict[str, pd.DataFrame]:
        """The points of each series."""
        return {str(name): rows for name, rows in self.points.groupby("series", sort=False)}

    @cached_property
    def diagnoses(self) -> dict[str, Diagnosis]:
        return {found.series: found for found in self.study.diagnose(baseline=self.baseline)}

    @cached_property
    def efficiencies(self) -> pd.DataFrame:
        return self.study.efficiencies(baseline=self.baseline)

    @cached_property
    def passes(self) -> pd.DataFrame:
        return pass_split(self.study.regions)

    @cached_property
    def trials(self) -> dict[str, Trial]:
        """The latest of each series that `perfkit throughput` made."""
        return {trial.series: trial for trial in trials(self.source)}

    @cached_property
    def fit(self) -> Fit:
        return fit(self.study)

    def _predictions(self, series: str, asked: tuple[int, ...]) -> pd.DataFrame:
        """At the counts asked for, or else at 2 and 4 times the largest. Empty without a model."""
        points = self.series[series]
        if series not in self.fit.models:
            return points[:0]
        counts = asked or tuple(factor * int(points["ranks"].max()) for factor in (2, 4))
        costs = [
            advice.figures[cost_column(self.unit)]
            for advice in self.fit.advice(series, runs=1, ranks=counts)
            if advice.topic == "campaign"
        ]
        return predicted_points(self.fit.models[series], points, counts).assign(core_hours=costs)

    def with_predictions(self, view: View) -> pd.DataFrame:
        """All points, and the predictions for the series that are drawn."""
        rows = [self.points, *(self.predictions(s, view.counts) for s in self.shown(view))]
        return in_order(pd.concat(rows))

    def shown(self, view: View) -> dict[str, pd.DataFrame]:
        """The points of each series that is drawn."""
        if view.series in self.series:
            return {view.series: self.series[view.series]}
        return dict(islice(self.series.items(), MOST_SERIES))

    def examined(self, view: View) -> list[Any]:
        """The point that was chosen, or else the largest of each series, as rows of `points`."""
        chosen = self.points[self.points["name"] == view.point]
        if len(chosen):
            return list(chosen.itertuples())
        largest = (rows.nlargest(1, "ranks") for rows in self.shown(view).values())
        return [point for rows in largest for point in rows.itertuples()]


def at(table: pd.DataFrame, point: Any) -> pd.DataFrame:
    """A table's rows for one point."""
    same = (table["series"] == point.series) & (table["ranks"] == point.ranks)
    rows: pd.DataFrame = table[same & (table["origin"] == point.origin)]
    return rows

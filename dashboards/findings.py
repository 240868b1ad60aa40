"""A study's analyses, each made once and shared by the sections that show it."""

from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

import pandas as pd

from perfkit.analysis.breakdown.lines import hot_lines
from perfkit.analysis.breakdown.passes import pass_split
from perfkit.analysis.breakdown.regions import solver_split
from perfkit.analysis.diagnosis.verdict import Diagnosis
from perfkit.analysis.prediction.forecast import Fit
from perfkit.analysis.scaling.doubts import doubts
from perfkit.analysis.scaling.points import POINT, in_order, largest_points, scaling
from perfkit.analysis.scaling.ranges import predicted_points, with_ranges
from perfkit.analysis.throughput.instances import Trial, trials
from perfkit.dashboards.view import View, point_name
from perfkit.study import Study, fit

MOST_SERIES = 14  # drawn on one page
HOT_LINES = 10


class Findings:
    """What takes a pass over the runs' records. All that reads their tables is in `Details`."""

    def __init__(self, study: Study, baseline: int | None = None) -> None:
        self.study = study
        self.source = study.source
        self.unit = study.source.unit
        self.baseline = baseline
        self.points_of = lru_cache(maxsize=4 * MOST_SERIES)(self._points_of)
        self.predictions = lru_cache(maxsize=4 * MOST_SERIES)(self._predictions)
        self._details = lru_cache(maxsize=4)(self._details_from)

    @cached_property
    def points(self) -> pd.DataFrame:
        points = with_ranges(scaling(self.study.runs, self.baseline))
        return points.assign(name=[point_name(*key) for key in points[POINT].to_numpy()])

    @cached_property
    def series(self) -> dict[str, int]:
        """Those that have a point, each with its place in the order."""
        return {name: place for place, name in enumerate(self.points["series"].unique())}

    @cached_property
    def trials(self) -> dict[str, Trial]:
        """The latest of each series that `perfkit throughput` made."""
        return {trial.series: trial for trial in trials(self.source)}

    @cached_property
    def doubts(self) -> list[str]:
        return doubts(self.study.runs, self.unit)

    def details(self, series: str) -> "Details":
        """They are made for a page of series at a time, however many the study has."""
        return self._details(self.series[series] // MOST_SERIES * MOST_SERIES)

    def _details_from(self, first: int) -> "Details":
        names, runs = list(islice(self.series, first, first + MOST_SERIES)), self.study.runs
        part = self.source.only(runs["run"][runs["series"].isin(names)])
        return Details(Study(part), self.baseline)

    def _points_of(self, series: str) -> pd.DataFrame:
        return self.points[self.points["series"] == series]

    def _predictions(self, series: str, asked: tuple[int, ...]) -> pd.DataFrame:
        """At the counts asked for, or else at the model's next ones. Empty without a model."""
        points, fitted = self.points_of(series), self.details(series).fit
        if series not in fitted.models:
            return points[:0]
        runs = fitted.predict(asked or None, series=series)
        rows = predicted_points(fitted.models[series], points, runs["ranks"])
        return rows.assign(core_hours=runs["core_hours"].to_numpy())

    def shown(self, view: View) -> list[str]:
        """The series that are drawn."""
        return [view.series] if view.series in self.series else [*islice(self.series, MOST_SERIES)]

    def drawn(self, view: View) -> pd.DataFrame:
        """The points and the predictions of those series."""
        shown = self.shown(view)
        points = self.points[self.points["series"].isin(shown)]
        return in_order(pd.concat([points, *(self.predictions(s, view.counts) for s in shown)]))

    def examined(self, view: View) -> list[Any]:
        """The point that was chosen, or else the largest of each series, as rows of `points`."""
        points = self.points[self.points["name"] == view.point]
        if points.empty:
            points = self.points[self.points["series"].isin(self.shown(view))]
        return list(largest_points(points).itertuples())


class Details:
    """The analyses of a few series."""

    def __init__(self, study: Study, baseline: int | None) -> None:
        self.study = study
        self.baseline = baseline

    @cached_property
    def fit(self) -> Fit:
        return fit(self.study)

    @cached_property
    def diagnoses(self) -> dict[str, Diagnosis]:
        return {found.series: found for found in self.study.diagnose(baseline=self.baseline)}

    @cached_property
    def efficiencies(self) -> pd.DataFrame:
        return self.study.efficiencies(baseline=self.baseline)

    @cached_property
    def splits(self) -> pd.DataFrame:
        """Each point's time by pass, and inside and outside the solver."""
        regions = self.study.regions
        return pass_split(regions).merge(solver_split(regions), on=POINT, how="outer")

    @cached_property
    def hot_lines(self) -> pd.DataFrame:
        return hot_lines(self.study.source, HOT_LINES)


def at(table: pd.DataFrame, point: Any) -> pd.DataFrame:
    """A table's rows for one point."""
    same = (table["series"] == point.series) & (table["ranks"] == point.ranks)
    rows: pd.DataFrame = table[same & (table["origin"] == point.origin)]
    return rows

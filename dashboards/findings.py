"""A study's analyses, each made once and shared by the sections that show it."""

from functools import cached_property

import pandas as pd

from perfkit.analysis.diagnosis import Diagnosis
from perfkit.analysis.ranges import with_ranges
from perfkit.study import Study


class Findings:
    def __init__(self, study: Study, baseline: int | None = None) -> None:
        self.study = study
        self.source = study.source
        self.unit = study.source.unit
        self.baseline = baseline

    @cached_property
    def points(self) -> pd.DataFrame:
        return with_ranges(self.study.scaling(baseline=self.baseline))

    @cached_property
    def series(self) -> dict[str, pd.DataFrame]:
        """The points of each series."""
        return {str(name): rows for name, rows in self.points.groupby("series", sort=False)}

    @cached_property
    def diagnoses(self) -> list[Diagnosis]:
        return self.study.diagnose(baseline=self.baseline)

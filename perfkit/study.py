"""The public face of store and analysis."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from perfkit.analysis.breakdown.efficiency import pop_metrics
from perfkit.analysis.breakdown.regions import region_points, region_runs, solver_split
from perfkit.analysis.diagnosis.evidence import gather
from perfkit.analysis.diagnosis.verdict import Diagnosis, diagnose
from perfkit.analysis.prediction.forecast import Fit
from perfkit.analysis.scaling.points import POINT, scaling
from perfkit.analysis.scaling.tables import spelt_points
from perfkit.analysis.throughput.score import score
from perfkit.importers.mlperf import LogFolder
from perfkit.importers.opening import open_source
from perfkit.importers.options import ImportOptions
from perfkit.store.source import Source
from perfkit.units import plural

SHOWN_POINTS = 40


class Study:
    """The runs of a study, or a user's own timings, as DataFrames."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._points: dict[int | None, pd.DataFrame] = {}  # by baseline, like the next
        self._efficiencies: dict[int | None, pd.DataFrame] = {}

    def __repr__(self) -> str:
        failed = (self.runs["status"] == "failed").sum()
        runs = plural(len(self.runs), "runs") + (f", {failed:,} failed" if failed else "")
        lines = [f"<Study {self.source.name!r}: {runs}>", *self.source.notes]
        if len(points := self._scaling(None)):
            shown = pd.DataFrame(spelt_points(points.head(SHOWN_POINTS), self.source.unit))
            lines.append(shown.to_string(index=False))
        if len(points) > SHOWN_POINTS:
            lines.append(f"scaling() has all {len(points):,} points.")
        return "\n".join(lines)

    @property
    def runs(self) -> pd.DataFrame:
        """One row per run, failed ones included."""
        return self.source.runs

    @cached_property
    def timings(self) -> pd.DataFrame:
        """Self time by run, rank and region."""
        return self.table("timings")

    def table(self, name: str) -> pd.DataFrame:
        """Any table of the study format, such as `steps`, `counters` or `mpi`."""
        of_uncounted_runs = name in ("lines", "instances")
        return self.source.table(name, self.runs["run"] if of_uncounted_runs else None)

    def scaling(self, *, baseline: int | None = None, region: str | None = None) -> pd.DataFrame:
        """One row per point: time, interval, speedup, efficiency, cost and breakdown."""
        if region is not None:
            return scaling(region_runs(self.runs, self.run_regions, region), baseline)
        return self._scaling(baseline).merge(solver_split(self.regions), on=POINT, how="left")

    def _scaling(self, baseline: int | None) -> pd.DataFrame:
        if baseline not in self._points:
            self._points[baseline] = scaling(self.runs, baseline)
        return self._points[baseline]

    @cached_property
    def run_regions(self) -> pd.DataFrame:
        """One row per run and region."""
        return self.table("regions")

    @cached_property
    def regions(self) -> pd.DataFrame:
        """One row per point and region."""
        return region_points(self.runs, self.run_regions)

    def efficiencies(self, *, baseline: int | None = None) -> pd.DataFrame:
        """POP's metrics for each point whose communication was measured."""
        if baseline not in self._efficiencies:
            ranks = self.source.table("ranks", columns=["run", "seconds", "communication"])
            self._efficiencies[baseline] = pop_metrics(self.runs, ranks, self._scaling(baseline))
        return self._efficiencies[baseline].copy()

    def what_if(self, *machines: str, ranks_per_node: int | None = None) -> pd.DataFrame:
        """Each traced point replayed on each machine: a name, a file, or by default `ideal`."""
        from perfkit.emulation.what_if import what_if

        table = what_if(self.source, machines or ["ideal"], ranks_per_node)
        metrics = self.efficiencies()[[*POINT, "serialisation", "transfer"]]
        return table.merge(metrics, on=POINT, how="left")

    def diagnose(self, *, baseline: int | None = None) -> list[Diagnosis]:
        """For each series, at its largest point: the losses, and a verdict in plain sentences."""
        metrics = self.efficiencies(baseline=baseline)
        points = self._scaling(baseline).merge(metrics, on=POINT, how="left")
        gathered = gather(self.source, points, self.regions)
        return [diagnose(evidence, self.source.unit) for evidence in gathered]


def load(path: str | PathLike[str], **options: Any) -> Study:
    """Open a study folder, or a file of timings.

    `options` say how to read a file, as on the command line: `weak=True`, `time_column="wall"`,
    `where={"solver": "cg"}`. See docs/importing.md.
    """
    reading = ImportOptions.of(options)
    source = open_source(Path(path), reading)
    if isinstance(source, LogFolder):
        result = score(source.logs, reading.weak)
        source = source.with_score(result.instances, result.weak, result.lines())
    return Study(source)


def fit(study: Study, *, size: Mapping[str, float | Sequence[float]] | None = None) -> Fit:
    """Model how each series scales, to predict other rank counts. See docs/prediction.md.

    With `size={"n": 4000}`, fit over ranks and the parameter `n` together, and predict at that n.
    """
    return Fit(study.source, size)

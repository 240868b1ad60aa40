"""Gathers the evidence on each series' largest point, and judges it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from perfkit.analysis.diagnosis.losses import Evidence, Loss, losses
from perfkit.analysis.diagnosis.verdict import verdict
from perfkit.analysis.scaling.points import POINT, counted
from perfkit.store.source import Source

_BOOKKEEPING = ("MPI_Init", "MPI_Finalize", "MPI_File")  # never part of `communication`


@dataclass(frozen=True)
class Diagnosis:
    series: str
    ranks: int
    origin: str
    losses: list[Loss]
    verdict: list[str]


def diagnose(source: Source, points: pd.DataFrame, regions: pd.DataFrame) -> list[Diagnosis]:
    """`points` is `scaling` joined with `pop_metrics`, and `regions` is `region_points`."""
    regions_at: dict[Any, Any] = regions.groupby(POINT, sort=False).indices
    runs = counted(source.runs)
    runs_at: dict[Any, Any] = runs.groupby(POINT, sort=False).indices
    points = points.drop_duplicates(["series", "ranks"])  # a measured point comes first
    bases = points[points["ranks"] == points["baseline"]].set_index("series")["origin"]

    diagnoses = []
    point: Any
    for point in points.drop_duplicates("series", keep="last").itertuples():
        here = (point.series, point.ranks, point.origin)
        base = (point.series, point.baseline, bases[point.series])
        found = []
        if len(regions_at.get(here, ())) > 1 and base in regions_at:
            numbers = list(runs["run"].iloc[runs_at[here]])
            mpi = _rank_mean(source, "mpi", numbers, ["region", "function"], point.ranks)
            waiting = ["region", "function", "late_rank", "late_region"]
            evidence = Evidence(
                point,
                regions.iloc[regions_at[here]],
                regions.iloc[regions_at[base]],
                mpi[~mpi["function"].str.startswith(_BOOKKEEPING)],
                _rank_mean(source, "waits", numbers, waiting, point.ranks),
            )
            found = losses(evidence)
        diagnoses.append(Diagnosis(*here, found, verdict(point, found, source.unit)))
    return diagnoses


def _rank_mean(
    source: Source, table: str, runs: list[int], keys: list[str], ranks: int
) -> pd.DataFrame:
    """A table's amounts per rank, averaged over the runs that have it, read a run at a time."""
    sums = [
        source.table(table, [run])
        .drop(columns=["run", "rank"])
        .groupby(keys)
        .sum(numeric_only=True)
        for run in runs
    ]
    present = max(1, sum(not part.empty for part in sums))
    return (pd.concat(sums).groupby(keys).sum() / (present * ranks)).reset_index()

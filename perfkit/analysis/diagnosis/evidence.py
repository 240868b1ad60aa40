"""Gathers what is known of each series' largest point: its regions, MPI calls and waits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from perfkit.analysis.diagnosis.calls import Call, communicating
from perfkit.analysis.scaling.points import POINT, counted, largest_points
from perfkit.store.source import Source

RANKS_AT_ONCE = 4096
"""Runs are read together up to this many ranks, so that memory does not grow with their number."""


class Region(NamedTuple):
    path: str
    category: str
    mean: float
    """Self seconds, like `slowest`."""
    slowest: float
    slowest_rank: float


class Wait(NamedTuple):
    """From a trace. `seconds` is a mean over ranks."""

    region: str
    function: str
    late_rank: int
    late_region: str
    seconds: float


@dataclass(frozen=True)
class Evidence:
    """Amounts are means over the point's runs. A program known only by its time has none."""

    point: Any
    """Its row of `scaling`, joined with its row of `pop_metrics`."""
    regions: Sequence[Region] = ()
    baseline_regions: Sequence[Region] = ()
    calls: Sequence[Call] = ()
    """Ranked, and without startup."""
    waits: Sequence[Wait] = ()


def gather(source: Source, points: pd.DataFrame, region_points: pd.DataFrame) -> Iterator[Evidence]:
    """`points` is `scaling` joined with `pop_metrics`."""
    largest = largest_points(points)
    bases = points[points["ranks"] == points["baseline"]].drop_duplicates("series")
    columns = ["region", "category", "self_mean", "self_max", "slowest_rank"]
    timed = region_points.dropna(subset="self_mean")
    regions, before = (
        _by_series(timed.merge(chosen[POINT]), columns, Region) for chosen in (largest, bases)
    )
    runs = counted(source.runs).merge(largest[POINT])
    runs = runs[runs["series"].isin(list(regions))]
    calls = _by_series(_rank_means(source, "mpi", runs, Call, 3), Call._fields, Call)
    waits = _by_series(_rank_means(source, "waits", runs, Wait, 4), Wait._fields, Wait)

    point: Any
    for point in largest.astype(object).itertuples():
        name = point.series
        if len(regions[name]) < 2 or not before[name]:
            yield Evidence(point)
            continue
        seconds_in = {
            region.path.rpartition("/")[0]: region.mean
            for region in regions[name]
            if region.category == "communication" and region.path.rpartition("/")[2] == "MPI"
        }
        own_calls = communicating(calls[name], seconds_in)
        yield Evidence(point, regions[name], before[name], own_calls, waits[name])


def _by_series(table: pd.DataFrame, columns: Sequence[str], kind: Any) -> dict[str, list[Any]]:
    rows = defaultdict(list)
    for series, *cells in table.reindex(columns=["series", *columns]).to_numpy(object).tolist():
        rows[series].append(kind(*cells))
    return rows


def _rank_means(
    source: Source, table: str, runs: pd.DataFrame, kind: Any, keys: int
) -> pd.DataFrame:
    """Per rank and series, over the runs that have the table. `kind` starts with `keys` labels."""
    labels, runs = list(kind._fields[:keys]), runs.set_index("run")
    runs = runs[[source.has(table, run) for run in runs.index]] if len(runs) else runs
    if runs.empty:
        return pd.DataFrame()
    batches = runs.groupby(runs["ranks"].cumsum() // RANKS_AT_ONCE).groups.values()
    parts = (source.table(table, batch, ["run", *kind._fields]) for batch in batches)
    sums = pd.concat(part.groupby(["run", *labels], dropna=False).sum() for part in parts)
    own = runs.loc[sums.index.get_level_values("run")]
    shares = own["ranks"] * own["series"].map(runs["series"].value_counts())
    means = sums.div(shares.to_numpy(float), axis=0).assign(series=own["series"].to_numpy())
    return means.groupby(["series", *labels], dropna=False).sum().reset_index()

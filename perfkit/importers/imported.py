"""Imported runs, with the `timings` and `regions` tables that their profiles give."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import pandas as pd
import pyarrow as pa

from perfkit.importers.profile import Profile
from perfkit.store.schema import CATEGORIES, POINT_COLUMNS, TABLES
from perfkit.store.source import Source

WHOLE = "total"
"""The one region in `timings` of a run that is known only by its time."""
_TIMES = ["self_mean", "self_max", "total_mean", "total_max"]


class ImportedSource(Source):
    """`profiles` holds each run's regions, and the seconds in their unit of time."""

    def __init__(
        self,
        name: str,
        runs: pd.DataFrame,
        profiles: Mapping[int, tuple[Profile, float]],
        unit: str,
        notes: Sequence[str],
    ) -> None:
        spent: dict[str, dict[int, float]] = {category: {} for category in CATEGORIES}
        for run, (profile, factor) in profiles.items():
            for region in profile.values():
                if region.category and region.self_mean is not None:
                    by_run = spent[region.category]
                    by_run[run] = by_run.get(run, 0) + region.self_mean * factor
        means = {category: pd.Series(by_run, dtype=float) for category, by_run in spent.items()}
        super().__init__(name, runs.assign(**means), unit=unit, notes=notes)
        self._profiles = profiles

    def has(self, name: str, run: int) -> bool:
        return name == "timings" or (name == "regions" and run in self._profiles)

    def _read(self, name: str, runs: list[int], columns: list[str]) -> pd.DataFrame | None:
        if name not in ("timings", "regions"):
            return None
        rows = self._timings(runs) if name == "timings" else self._regions(runs)
        typed = pa.Table.from_pandas(rows.reindex(columns=TABLES[name].names), TABLES[name])
        table: pd.DataFrame = typed.select(columns).to_pandas(ignore_metadata=True)
        return table

    def _profiled(self, runs: list[int]) -> Iterator[tuple[int, Profile, float]]:
        return ((run, *self._profiles[run]) for run in runs if run in self._profiles)

    def _regions(self, runs: list[int]) -> pd.DataFrame:
        fields = TABLES["regions"].names[2:]
        values = attrgetter(*fields)
        found = [
            (factor, run, path, *values(region))
            for run, profile, factor in self._profiled(runs)
            for path, region in profile.items()
        ]
        rows = pd.DataFrame(found, columns=["factor", "run", "region", *fields])
        rows[_TIMES] = rows[_TIMES].astype(float).mul(rows["factor"].astype(float), axis=0)
        return rows

    def _timings(self, runs: list[int]) -> pd.DataFrame:
        found: list[tuple[Any, ...]] = [
            (run, rank, path, region.category, seconds * factor)
            for run, profile, factor in self._profiled(runs)
            for path, region in profile.items()
            if region.self_mean is not None
            for rank, seconds in region.by_rank.items() or [(None, region.self_mean)]
        ]
        parts = pd.DataFrame(found, columns=["run", "rank", "region", "category", "own"])
        points = self.runs.loc[self.runs["run"].isin(runs), ["run", *POINT_COLUMNS, "seconds"]]
        rows = points.merge(parts.astype({"run": int, "own": float}), on="run", how="left")
        whole = rows["region"].isna()
        return rows.assign(
            region=rows["region"].mask(whole, WHOLE),
            seconds=rows["own"].mask(whole, rows["seconds"]),
        )

"""Imported runs, with the `timings` and `regions` tables that their profiles give."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from perfkit.store.interpret.profile import Profile
from perfkit.store.schema import POINT_COLUMNS, TABLES, Run
from perfkit.store.source import Source

WHOLE = "total"
"""The one region in `timings` of a run that is known only by its time."""
_TIMES = ("self_mean", "self_max", "total_mean", "total_max")


class ImportedSource(Source):
    """`profiles` holds each run's regions, and the seconds in their unit of time."""

    def __init__(
        self,
        name: str,
        records: Sequence[Run],
        profiles: Mapping[int, tuple[Profile, float]],
        unit: str,
        notes: Sequence[str],
    ) -> None:
        super().__init__(name, records, unit=unit, notes=notes)
        self._profiles = profiles
        for run, (profile, factor) in profiles.items():
            for region in profile.values():
                if region.category and region.self_mean is not None:
                    before = getattr(records[run], region.category) or 0
                    setattr(records[run], region.category, before + region.self_mean * factor)

    def has(self, name: str, run: int) -> bool:
        return name == "timings" or (name == "regions" and run in self._profiles)

    def _read(self, name: str, runs: list[int], columns: list[str]) -> pd.DataFrame:
        if name not in self.tables and name in ("timings", "regions"):
            rows = list(self._timings() if name == "timings" else self._regions())
            table = pa.Table.from_pylist(rows, TABLES[name]).to_pandas()
            self.tables = {**self.tables, name: table}
        return super()._read(name, runs, columns)

    def _regions(self) -> Iterator[dict[str, Any]]:
        for run, (profile, factor) in self._profiles.items():
            for path, region in profile.items():
                row = {**vars(region), "run": run, "region": path}
                yield row | {time: row[time] * factor for time in _TIMES if row[time]}

    def _timings(self) -> Iterator[dict[str, Any]]:
        for record in self.records:
            point = {name: getattr(record, name) for name in ["run", *POINT_COLUMNS]}
            profile, factor = self._profiles.get(record.run, ({}, 1))
            timed = {path: r for path, r in profile.items() if r.self_mean is not None}
            if not timed:
                yield point | {"region": WHOLE, "seconds": record.seconds}
            for path, region in timed.items():
                row = point | {"region": path, "category": region.category}
                shares: Mapping[Any, Any] = region.by_rank or {None: region.self_mean}
                for rank, seconds in shares.items():
                    yield row | {"rank": rank, "seconds": seconds * factor}

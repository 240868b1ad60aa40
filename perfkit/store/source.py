"""What analysis reads: runs and their tables, from a study folder or a foreign file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import pandas as pd

from perfkit.errors import unknown
from perfkit.store.schema import CATEGORIES, TABLES, Run


@dataclass
class Source:
    """Runs and tables held in memory. `StudyFolder` reads the same from disk, on demand."""

    name: str
    records: Sequence[Run]
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    unit: str = "ranks"
    """What the `ranks` column counts. A user's own table may count nodes, cores or GPUs."""
    sweeps: Sequence[dict[str, Any]] = ()
    """The `plan` and `provenance` of each sweep that added runs."""
    notes: Sequence[str] = ()
    """How a foreign file was read, for the user to check."""

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row per run, whatever its status."""
        runs = pd.DataFrame([vars(r) for r in self.records], columns=[f.name for f in fields(Run)])
        times = dict.fromkeys(["seconds", "wall_seconds", "started", *CATEGORIES], "float64")
        return runs.astype({"run": "int64", "ranks": "int64", "cores": "float64", **times})

    def table(
        self, name: str, runs: Iterable[int] | None = None, columns: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Rows of a table in schema.TABLES for the given runs; by default, for all that count."""
        if name not in TABLES:
            raise unknown("table", name, TABLES)
        if runs is None:
            runs = (record.run for record in self.records if record.status == "ok")
        return self._read(name, list(runs), list(columns or TABLES[name].names))

    def has(self, name: str, run: int) -> bool:
        """Whether a run has rows in a table."""
        return name in self.tables and bool((self.tables[name]["run"] == run).any())

    def _read(self, name: str, runs: list[int], columns: list[str]) -> pd.DataFrame:
        rows = self.tables[name] if name in self.tables else TABLES[name].empty_table().to_pandas()
        return rows[rows["run"].isin(runs)].reindex(columns=columns).reset_index(drop=True)

    def results(self, run: int) -> list[dict[str, Any]]:
        """What the workload reported through `Job.value`, `Job.curve` and `Job.field`."""
        return []

    def last_output(self, run: int, lines: int = 20) -> str:
        return ""

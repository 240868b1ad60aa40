"""A traced run's tables: its MPI events, its timeline, and who waited for whom."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from perfkit.analysis.trace.matching import match, waits
from perfkit.analysis.trace.timeline import innermost_at
from perfkit.emulation.machine import IDEAL
from perfkit.emulation.replay import Replay
from perfkit.errors import NotReplayableError
from perfkit.record.interposer.functions import NAMES
from perfkit.store.schema import CATEGORIES, TABLES, UNMARKED
from perfkit.sweep.collect.tables import RunTables
from perfkit.sweep.collect.trace_rows import Columns, TraceRows, taken


class Trace:
    def __init__(self, run: RunTables, capacity: int) -> None:
        self.run, self.rows = run, TraceRows(run)
        events, spans = zip(*map(self.rows.read, range(len(run.ranks))), strict=True)
        self.spans: list[Columns] = list(spans)
        self.first_event = np.cumsum([0, *(len(own["start"]) for own in events)])
        self.events = self._table(list(events))
        self.is_whole = not any(
            process.head.get("lost_events") or len(process.spans()) >= capacity
            for rank in run.ranks
            for process in rank.processes
        )
        self.analysed: dict[str, pd.DataFrame] = {}
        """Empty for a trace that filled its buffer, where they would mislead."""
        self.ideal_seconds: float | None = None

    def analyse(self) -> None:
        if self.is_whole and self.run.ranks[0].uses_mpi:
            matched = match(self.events)
            self.analysed = {"events": self.events, "waits": self._waits(matched)}
            with suppress(NotReplayableError):
                self.ideal_seconds = Replay(matched).seconds(IDEAL)

    def tables(self, *, with_timeline: bool) -> dict[str, dict[str, Any]]:
        tables = dict(self.analysed)
        tables |= {"timeline": self.timeline} if with_timeline else {}
        pool = pa.system_memory_pool()  # which has what NumPy has freed
        return {
            name: {
                field.name: pa.array(table[field.name]).cast(field.type, memory_pool=pool)
                for field in list(TABLES[name])[1:]
            }
            for name, table in tables.items()
        }

    @cached_property
    def timeline(self) -> pd.DataFrame:
        ranks = []
        for number, spans in enumerate(self.spans):
            calls = self._calls(number, *spans, "function")
            calls["depth"] += 1
            spans = spans | {"function": np.full(len(spans["start"]), -1, np.int16)}
            rows = {name: np.append(spans[name], calls[name]) for name in spans}
            ranks.append(taken(rows, np.lexsort([rows["depth"], rows["start"]])))
        return self._table(ranks)

    def _table(self, ranks: list[Columns]) -> pd.DataFrame:
        """All ranks' rows, with names for numbers. It empties `ranks` as it goes."""
        lengths = [len(rows["start"]) for rows in ranks]
        table: Columns = {"rank": np.repeat(np.arange(len(ranks), dtype=np.int32), lengths)}
        for name in list(ranks[0]):
            table[name] = np.concatenate([rows.pop(name) for rows in ranks])
        names = {"region": list(self.rows.regions), "category": CATEGORIES, "function": NAMES}
        for name, known in names.items():
            table[name] = pd.Categorical.from_codes(table[name], pd.Index(known))
        return pd.DataFrame(table, copy=False)

    @cached_property
    def _numbered(self) -> Columns:
        return {
            name: column.cat.codes.to_numpy() if column.dtype == "category" else column.to_numpy()
            for name, column in dict(self.events).items()
        }

    def _calls(self, rank: int, *names: str) -> Columns:
        """One row for each call of a rank's main thread."""
        own = taken(self._numbered, slice(*self.first_event[rank : rank + 2]))
        rows = np.flatnonzero(~own["concurrent"])
        rows = rows[np.diff(own["start"][rows], prepend=np.nan) != 0]
        return {name: own[name][rows] for name in names}

    def _waits(self, matched: pd.DataFrame) -> pd.DataFrame:
        found = waits(matched)
        timed = (found["category"] == "communication") & ~found["concurrent"]
        found = found.loc[timed, ["rank", "start", "region", "function", "late_rank", "seconds"]]
        until = found["start"] + found["seconds"]
        began = np.array(self.rows.began)[found["rank"].to_numpy()]
        found["seconds"] = until - np.maximum(found["start"], began)
        found = found.assign(middle=until - found["seconds"] / 2)[found["seconds"] > 0]

        late, middle = np.zeros((3, len(found)), int), found["middle"].to_numpy()
        late_rank: Any
        for late_rank, rows in found.groupby("late_rank").indices.items():
            late[:, rows] = self._places_at(late_rank, middle[rows])
        places = {"late_region": list(self.rows.regions), "late_after": NAMES, "late_before": NAMES}
        found[list(places)] = late.T
        keys = ["rank", "region", "function", "late_rank", *places]
        table = found.groupby(keys, as_index=False, observed=True)[["seconds"]].sum()
        for name, known in places.items():
            table[name] = pd.Categorical.from_codes(table[name].to_numpy(), pd.Index(known))
        return table

    def _places_at(self, rank: int, moments: Any) -> tuple[Any, Any, Any]:
        """A rank's regions and, in unmarked code, the calls before and after; -1 for none."""
        inside, regions = innermost_at(self.spans[rank], moments), self.rows.regions
        region = np.where(inside >= 0, self.spans[rank]["region"][inside], regions["startup"])
        calls, unmarked = self._calls(rank, "start", "end", "function"), region == regions[UNMARKED]
        functions = [NAMES.index("MPI_Init"), calls["function"], NAMES.index("MPI_Finalize")]
        function, begun = np.hstack(functions), np.searchsorted(calls["start"], moments, "right")
        between = unmarked & (moments >= np.append(-np.inf, calls["end"])[begun])
        return (
            region,
            np.where(unmarked, function[begun], -1),
            np.where(between, function[begun + 1], -1),
        )

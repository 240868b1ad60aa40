"""A traced run's tables: its MPI events, its timeline, and who waited for whom."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.replay.limits import NotReplayableError
from perfkit.analysis.replay.machine import IDEAL
from perfkit.analysis.replay.replay import Replay
from perfkit.analysis.trace.matching import match, waits
from perfkit.analysis.trace.timeline import innermost_at, seconds_in
from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.schema import TABLES
from perfkit.sweep.collect.raw import EVENT, TIMER_SPAN, RawRank
from perfkit.sweep.collect.tables import RunTables, labelled
from perfkit.sweep.collect.tree import UNMARKED

_NAMES = pd.Index([function.name for function in FUNCTIONS])
_IS_IO = np.array([function.kind == "FILE_IO" for function in FUNCTIONS])


class Trace:
    """Times are seconds from the start of the first rank, on the clock of rank 0."""

    def __init__(self, run: RunTables, capacity: int) -> None:
        self.run = run
        self.clocks = list(_clocks(run))
        self.origin = 0.0
        self.origin = min(self._aligned(n, rank.facts["start"]) for n, rank in enumerate(run.ranks))
        parts = [self._read(number, rank) for number, rank in enumerate(run.ranks)]
        self.events = pd.concat([events for events, _ in parts], ignore_index=True)
        self.spans = pd.concat([spans for _, spans in parts], ignore_index=True)
        self.is_whole = not any(
            (rank.mpi and rank.mpi.head["lost_events"])
            or (rank.python and len(rank.python.spans()) >= capacity)
            for rank in run.ranks
        )
        self.is_matched = self.is_whole and all(rank.mpi for rank in run.ranks)
        self.matched = match(self.events) if self.is_matched else self.events[:0]

    def ideal_seconds(self) -> float | None:
        try:
            return Replay(self.matched).seconds(IDEAL) if self.is_matched else None
        except NotReplayableError:
            return None

    def tables(self, *, with_timeline: bool) -> dict[str, dict[str, Any]]:
        """A trace that filled its buffer gives a timeline only: the rest would mislead."""
        tables = {"timeline": self.timeline} if with_timeline else {}
        if self.is_matched:
            tables |= {"events": self.events, "waits": self._waits()}
        return {
            name: {column: table[column] for column in TABLES[name].names[1:]}
            for name, table in tables.items()
        }

    @cached_property
    def timeline(self) -> pd.DataFrame:
        calls = self.events[~self.events["concurrent"]].drop_duplicates(["rank", "start"])
        rows = pd.concat([self.spans, calls.assign(depth=calls["depth"] + 1)], ignore_index=True)
        return rows[list(TABLES["timeline"].names[1:])].sort_values(["rank", "start", "depth"])

    def _aligned(self, rank: int, seconds: Any) -> Any:
        zero, rate = self.clocks[rank]
        return (seconds - zero) * rate - self.origin

    def _read(self, number: int, rank: RawRank) -> tuple[pd.DataFrame, pd.DataFrame]:
        tree = self.run.trees[number]
        raw = pd.DataFrame(rank.mpi.events() if rank.mpi else np.empty(0, EVENT))
        raw[["start", "end"]] = raw[["start", "end"]] / 1e9
        own = rank.python.spans() if rank.python else np.empty((0, 3))
        own = pd.DataFrame({"region": own[:, 0].astype(int), "start": own[:, 1], "end": own[:, 2]})
        timers = raw["function"] == TIMER_SPAN
        events = self._placed(number, raw[~timers])
        spans = self._placed(number, pd.concat([own, raw[timers][own.columns]]))

        function = events["function"].to_numpy()
        in_mpi = np.where(_IS_IO[function], "io", "communication")
        events["category"] = events["category"].where(events["category"] == "startup", in_mpi)
        events["function"] = _NAMES[function]

        began, ended = self._aligned(number, tree.start), self._aligned(number, tree.end)
        spans = spans[~spans["concurrent"] & (spans["end"] > began) & (spans["start"] < ended)]
        spans = spans.assign(start=spans["start"].clip(began), end=spans["end"].clip(upper=ended))
        edges = [self._aligned(number, rank.facts["start"]), began, ended]
        phases = {
            "rank": number,
            "start": edges,
            "end": [*edges[1:], self._aligned(number, rank.facts["end"])],
            "depth": 0,
            "region": ["startup", UNMARKED, "startup"],
            "category": ["startup", self.run.unmarked, "startup"],
        }
        spans = pd.concat([pd.DataFrame(phases), spans])
        return _with_work(events, spans, began, ended), spans

    def _placed(self, number: int, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows with aligned times, and with each region's id replaced by what it stands for."""
        tree = self.run.trees[number]
        codes, ids = pd.factorize(rows["region"])
        branches = [tree.branches.get(id, tree.root) for id in ids]
        return rows.assign(
            rank=number,
            start=self._aligned(number, rows["start"]),
            end=self._aligned(number, rows["end"]),
            region=pd.Index([labelled(b) for b in branches], dtype="str")[codes],
            category=pd.Index([b.category or self.run.unmarked for b in branches], dtype="str")[
                codes
            ],
            depth=np.array([b.depth for b in branches], int)[codes],
            concurrent=np.array([bool(b.thread) for b in branches], bool)[codes],
        )

    def _waits(self) -> pd.DataFrame:
        found = waits(self.matched)
        found = found[(found["category"] == "communication") & ~found["concurrent"]]
        # The first part of a wait may have been for another rank's startup, and is counted there.
        excused = {
            (rank, self._aligned(rank, start / 1e9)): seconds
            for (rank, start), seconds in self.run.startup_wait_by_call.items()
        }
        calls = pd.MultiIndex.from_arrays([found["rank"], found["start"]])
        until = found["start"] + found["seconds"]
        if excused:
            found = found.assign(
                seconds=found["seconds"] - pd.Series(excused).reindex(calls).fillna(0).to_numpy()
            )
        found = found.assign(middle=until - found["seconds"] / 2)[found["seconds"] > 0]

        places = pd.Series("", found.index)
        spans_of = self.spans.groupby("rank")
        for late_rank, rows in found.groupby("late_rank"):
            places[rows.index] = _region_at(
                spans_of.get_group(late_rank), rows["middle"].to_numpy()
            )
        keys = ["rank", "region", "function", "late_rank", "late_region"]
        return found.assign(late_region=places).groupby(keys, as_index=False)[["seconds"]].sum()


def _with_work(events: pd.DataFrame, spans: pd.DataFrame, began: float, ended: float) -> Any:
    """Add what one rank did before each call. The interposer's `blocked` is a running total."""
    until = events["start"].to_numpy().clip(began, ended)
    since = np.minimum(until, np.append(began, events["end"])[:-1])
    startup, io = seconds_in(spans.sort_values("start"), ["startup", "io"], since, until)
    work = (until - since - startup).clip(0)
    blocked = np.maximum(io, np.diff(events["blocked"], prepend=0) / 1e9).clip(0, work)
    return events.assign(work=np.where(events["concurrent"], np.nan, work), blocked=blocked)


def _region_at(spans: pd.DataFrame, moments: Any) -> Any:
    spans = spans.sort_values("start")
    inside = innermost_at(spans, moments)
    return np.where(inside >= 0, spans["region"].to_numpy()[inside], "startup")


def _clocks(run: RunTables) -> Iterator[tuple[float, float]]:
    """Each rank's zero and rate. Barriers at MPI_Init and MPI_Finalize give a host's drift."""
    spans: dict[str, list[int]] = {}
    for rank in run.ranks:
        if rank.mpi and rank.mpi.head["last_sync"]:
            span = rank.mpi.head["last_sync"] - rank.mpi.head["first_sync"]
            spans.setdefault(rank.facts["host"], []).append(span)
    lengths = {host: float(np.median(values)) for host, values in spans.items()}
    reference = lengths.get(run.ranks[0].facts["host"])
    for rank, zero in zip(run.ranks, run.offsets, strict=True):
        length = lengths.get(rank.facts["host"])
        yield zero, reference / length if reference and length else 1.0

"""Each rank's raw trace as rows on one clock. Names are numbered, since there are millions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from perfkit.analysis.trace.timeline import seconds_in
from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.schema import CATEGORIES, UNMARKED
from perfkit.sweep.collect.raw import EVENT, TIMER_SPAN
from perfkit.sweep.collect.tables import RunTables, labelled

COMMUNICATION, IO, STARTUP = map(CATEGORIES.index, ("communication", "io", "startup"))
_IN_MPI = np.array([IO if f.kind == "FILE_IO" else COMMUNICATION for f in FUNCTIONS], np.int8)
_PLACE = np.dtype([("region", "i4"), ("category", "i1"), ("depth", "i4"), ("concurrent", "?")])
_COPIED = {"function": "i2", "operation": "i1", "peer": "i4", "tag": "i4"}
_COPIED |= dict.fromkeys(("comm", "bytes", "request"), "i8")

Columns = dict[str, Any]


class TraceRows:
    """Times are seconds from the start of the first rank, on the clock of rank 0."""

    def __init__(self, run: RunTables) -> None:
        self.run, self.regions = run, {"startup": 0, UNMARKED: 1}
        self.clocks = list(_clocks(run))
        self.origin = 0.0
        self.origin = min(self.aligned(n, rank.facts["start"]) for n, rank in enumerate(run.ranks))

    def aligned(self, rank: int, seconds: Any) -> Any:
        zero, rate = self.clocks[rank]
        return (seconds - zero) * rate - self.origin

    def read(self, number: int) -> tuple[Columns, Columns]:
        """A rank's MPI events, and the spans of its regions in order of start."""
        rank, tree = self.run.ranks[number], self.run.trees[number]
        raw = rank.mpi.events() if rank.mpi else np.empty(0, EVENT)
        in_mpi = raw["function"] != TIMER_SPAN
        start, end = (raw[name] / 1e9 for name in ("start", "end"))
        events = self._placed(number, raw["region"][in_mpi], start[in_mpi], end[in_mpi])
        events |= {name: raw[name].astype(kind)[in_mpi] for name, kind in _COPIED.items()}
        in_startup = events["category"] == STARTUP
        events["category"] = np.where(in_startup, events["category"], _IN_MPI[events["function"]])

        own = rank.python.spans() if rank.python else np.empty((0, 3))
        timers = (column[~in_mpi] for column in (raw["region"], start, end))
        began, ended = self.aligned(number, tree.start), self.aligned(number, tree.end)
        spans = self._placed(number, *map(np.append, own.T, timers))
        spans = self._within_phases(number, spans, began, ended)
        return events | _work(events, raw["blocked"][in_mpi], spans, began, ended), spans

    def _placed(self, number: int, region: Any, start: Any, end: Any) -> Columns:
        """Rows with aligned times, and with what each region's id stands for."""
        tree = self.run.trees[number]
        ids = np.unique(region := region.astype(int))
        places = [
            (
                self.regions.setdefault(labelled(branch), len(self.regions)),
                CATEGORIES.index(branch.category or self.run.unmarked),
                branch.depth,
                bool(branch.thread),
            )
            for branch in (tree.branches.get(id, tree.root) for id in ids.tolist())
        ]
        known, at = np.array(places, _PLACE), np.searchsorted(ids, region)
        times = {"start": self.aligned(number, start), "end": self.aligned(number, end)}
        return times | {name: known[name][at] for name in _PLACE.names or ()}

    def _within_phases(self, number: int, spans: Columns, began: float, ended: float) -> Columns:
        """The main thread's spans in the timed part, under that part and the startup around it."""
        facts = self.run.ranks[number].facts
        kept = ~spans["concurrent"] & (spans["end"] > began) & (spans["start"] < ended)
        spans |= {"start": spans["start"].clip(began), "end": spans["end"].clip(None, ended)}
        phases = {
            "start": [self.aligned(number, facts["start"]), began, ended],
            "end": [began, ended, self.aligned(number, facts["end"])],
            "depth": [0, 0, 0],
            "region": [self.regions[name] for name in ("startup", UNMARKED, "startup")],
            "category": [STARTUP, CATEGORIES.index(self.run.unmarked), STARTUP],
        }
        both = {
            name: np.append(np.array(values, spans[name].dtype), spans[name][kept])
            for name, values in phases.items()
        }
        return taken(both, np.lexsort([both["depth"], both["start"]]))


def taken(columns: Columns, rows: Any) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def _work(events: Columns, so_far: Any, spans: Columns, began: float, ended: float) -> Columns:
    """What one rank did before each call. `so_far` is the time that it has been blocked."""
    until = events["start"].clip(began, ended)
    since = np.minimum(until, np.append(began, events["end"])[:-1])
    startup, io = seconds_in(spans, [STARTUP, IO], since, until)
    work = (until - since - startup).clip(0)
    blocked = np.maximum(io, np.diff(so_far, prepend=0) / 1e9).clip(0, work)
    return {"work": np.where(events["concurrent"], np.nan, work), "blocked": blocked}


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

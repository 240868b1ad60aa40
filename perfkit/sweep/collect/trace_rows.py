"""Each rank's raw trace as rows on one clock. Names are numbered, since there are millions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from perfkit.analysis.trace.timeline import seconds_in
from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.records import TIMER_SPAN
from perfkit.store.schema import CATEGORIES, UNMARKED
from perfkit.sweep.collect.tables import RunTables
from perfkit.sweep.collect.window import clock_offsets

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
        self.began: list[float] = []
        """For each rank that has been read, when its MPI calls began to count."""
        self.origin = 0.0
        self.origin = min(self.aligned(n, rank.facts["start"]) for n, rank in enumerate(run.ranks))

    def aligned(self, rank: int, seconds: Any) -> Any:
        zero, rate = self.clocks[rank]
        return (seconds - zero) * rate - self.origin

    def read(self, number: int) -> tuple[Columns, Columns]:
        """A rank's MPI events, and the spans of its regions in order of start."""
        tree, window = self.run.trees[number][0], self.run.window
        raw = tree.process.events()
        in_mpi = raw["function"] != TIMER_SPAN
        start, end = (raw[name] / 1e9 for name in ("start", "end"))
        parts = [(part.start, part.last.time) for part in window.timed[number]]
        first, last = (parts[0][0], parts[-1][1]) if parts else (np.inf, np.inf)
        outside = (end[in_mpi] < first) | (start[in_mpi] > last)
        events = self._placed(number, raw["region"][in_mpi], start[in_mpi], end[in_mpi], outside)
        events |= {name: raw[name].astype(kind)[in_mpi] for name, kind in _COPIED.items()}
        events["category"] = np.where(outside, STARTUP, _IN_MPI[events["function"]]).astype("i1")

        timers = (column[~in_mpi] for column in (raw["region"], start, end))
        region, start, end = map(np.append, tree.process.spans().T, timers)
        spans = self._placed(number, region, start, end, np.zeros(len(start), bool))
        spans = self._within(number, spans, parts)
        middle = window.stages[number][len(window.stages[number]) // 2]
        began = min(max(first, middle.start), middle.last.time)
        ended = max(min(last, middle.last.time), began)
        self.began.append(self.aligned(number, began))
        work = _work(
            events, raw["blocked"][in_mpi], spans, self.began[-1], self.aligned(number, ended)
        )
        if len(work["work"]):  # so that a replay is on the same clock as the run's seconds
            work["work"][0] += window.before_mpi
            work["work"][-1] += window.after_mpi
        return events | work, spans

    def _placed(self, number: int, region: Any, start: Any, end: Any, outside: Any) -> Columns:
        """Rows with aligned times, and with what each region's id stands for."""
        tree = self.run.trees[number][0]
        ids = np.unique(region := region.astype(int))
        places = [
            (
                self.regions.setdefault(path, len(self.regions)),
                CATEGORIES.index(branch.category or self.run.unmarked),
                branch.depth,
                bool(branch.thread),
            )
            for branch in map(tree.branch, ids.tolist())
            for path in (branch.label, branch.startup_path)
        ]
        known, at = np.array(places, _PLACE), 2 * np.searchsorted(ids, region) + outside
        times = {"start": self.aligned(number, start), "end": self.aligned(number, end)}
        return times | {name: known[name][at] for name in _PLACE.names or ()}

    def _within(self, number: int, spans: Columns, parts: list[tuple[float, float]]) -> Columns:
        """The main thread's spans in the timed parts, under those and the startup around them."""
        facts = self.run.ranks[number].facts
        edges = self.aligned(number, np.hstack([facts["start"], *parts, facts["end"]]))
        is_timed = np.arange(len(edges) - 1) % 2 == 1
        phases = {
            "start": edges[:-1],
            "end": edges[1:],
            "depth": np.zeros(len(is_timed)),
            "region": np.where(is_timed, self.regions[UNMARKED], self.regions["startup"]),
            "category": np.where(is_timed, CATEGORIES.index(self.run.unmarked), STARTUP),
        }
        pieces = [{name: values.astype(spans[name].dtype) for name, values in phases.items()}]
        for began, ended in edges[1:-1].reshape(-1, 2):
            kept = ~spans["concurrent"] & (spans["end"] > began) & (spans["start"] < ended)
            piece = taken(spans, kept)
            pieces.append(
                piece | {name: piece[name].clip(began, ended) for name in ("start", "end")}
            )
        both = {name: np.concatenate([piece[name] for piece in pieces]) for name in phases}
        return taken(both, np.lexsort([both["depth"], both["start"]]))


def taken(columns: Columns, rows: Any) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def _work(events: Columns, so_far: Any, spans: Columns, began: float, ended: float) -> Columns:
    """What one rank did before each call. `so_far` is the time that it has been blocked."""
    until = events["start"].clip(began, ended)
    since = np.minimum(until, np.append(began, events["end"].clip(began))[:-1])
    [io] = seconds_in(spans, [IO], since, until)
    work = until - since
    blocked = np.maximum(io, np.diff(so_far, prepend=0) / 1e9).clip(0, work)
    return {"work": np.where(events["concurrent"], np.nan, work), "blocked": blocked}


def _clocks(run: RunTables) -> Iterator[tuple[float, float]]:
    """Each rank's zero and rate. Barriers at MPI_Init and MPI_Finalize give a host's drift."""
    spans: dict[str, list[int]] = {}
    for rank in run.ranks:
        if (head := rank.processes[0].head).get("last_sync"):
            spans.setdefault(rank.facts["host"], []).append(head["last_sync"] - head["first_sync"])
    lengths = {host: float(np.median(values)) for host, values in spans.items()}
    reference = lengths.get(run.ranks[0].facts["host"])
    for rank, zero in zip(run.ranks, clock_offsets(run.ranks), strict=True):
        length = lengths.get(rank.facts["host"])
        yield zero, reference / length if reference and length else 1.0

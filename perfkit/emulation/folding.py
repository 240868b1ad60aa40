"""What sharing a core costs a program, and the records that its ranks would have left without it.

Ranks on one core evict each other's data, which makes their work slower and more uneven. Copies of
a run that fits the cores show by how much, since they all do the same work as one that ran alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.trace.timeline import innermost_at
from perfkit.emulation.retime import FoldedRank
from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.records import Rank, Snapshot
from perfkit.store.schema import Operation

_MARKS = ("init_end", "open", "close", "finalize_end")
_IS_IO = np.array([function.kind == "FILE_IO" for function in FUNCTIONS])
SMALL_PHASE = 0.002
"""A phase with about this share of the work is half judged by the rest."""


@dataclass(frozen=True)
class Folding:
    """By phase: a region, in one stage of the program."""

    alone: dict[str, float]
    """Nanoseconds of work, over all ranks of the run that had its cores to itself."""
    slowdown: dict[str, float]
    scatter: dict[str, float]
    """By how much of its length a burst of work differs between the folded copies."""
    overall: float
    """The slowdown of the timed phases together."""

    @classmethod
    def measured(cls, alone: Sequence[Rank], copies: Sequence[Sequence[Rank]]) -> "Folding":
        usual = _totals(list(map(_Work, alone)))
        works = [_Work(rank) for copy in copies for rank in copy]
        folded = (_totals(works) / len(copies)).reindex(usual.index).fillna(usual)
        overall = max(1.0, _timed(folded) / _timed(usual))
        prior = SMALL_PHASE * _timed(usual)
        slowdown = ((folded + overall * prior) / (usual + prior)).clip(lower=1)
        bursts = pd.concat(work.bursts(work.lengths).assign(rank=work.number) for work in works)
        scatter = _scatter(bursts, [*_PLACE, "rank"])[1]
        return cls(*(dict(of.items()) for of in (usual, slowdown, scatter)), overall)  # type: ignore[arg-type, call-arg]


def unfold(ranks: Sequence[Rank], folding: Folding, weak: bool) -> tuple[list[Rank], float]:
    """The ranks with cores of their own, and by what factor their timed work was shortened."""
    works = list(map(_Work, ranks))
    totals = _totals(works)
    slowdown = pd.Series(folding.slowdown).reindex(totals.index).fillna(folding.overall)
    if not weak:  # the copies had more data per rank, so take out only what the work has grown by
        grown = totals / pd.Series(folding.alone).reindex(totals.index)
        slowdown = slowdown.clip(upper=grown.fillna(np.inf)).clip(lower=1)
    lengths = [work.lengths / slowdown[work.phases].to_numpy()[work.phase] for work in works]

    # Bursts at one place differ between ranks by the program's doing and by chance. The two add in
    # quadrature, so each burst is drawn towards its peers' mean until only the first is left.
    tables = [work.bursts(own) for work, own in zip(works, lengths, strict=True)]
    bursts = pd.concat(tables, ignore_index=True)
    mean, seen = _scatter(bursts, _PLACE)
    chance = pd.Series(folding.scatter, dtype=float).reindex(seen.index)
    kept = np.sqrt((1 - (chance / seen) ** 2).clip(lower=0)).fillna(1)
    even = mean + bursts["phase"].map(kept) * (bursts["ns"] - mean)
    change = (even / bursts["ns"]).where(bursts["ns"] > 0, 1).to_numpy()
    changes = np.split(change, np.cumsum(list(map(len, tables)))[:-1])
    unfolded = [
        work.with_lengths(own * of_bursts[work.burst])
        for work, own, of_bursts in zip(works, lengths, changes, strict=True)
    ]
    return unfolded, _timed(totals) / _timed(totals / slowdown)


_PLACE = ["phase", "collectives", "after", "before", "turn"]
"""What the bursts of different ranks share if they are the same piece of the program."""


def _scatter(bursts: pd.DataFrame, keys: list[str]) -> tuple[Any, Any]:
    """The mean of each burst's peers, and by phase the mean distance from it, as a share."""
    peers = bursts.groupby(keys, sort=False)["ns"]
    mean, count = peers.transform("mean"), peers.transform("size")
    distance = (bursts["ns"] - mean).abs() * np.sqrt(count / (count - 1).clip(lower=1))
    parts = pd.DataFrame({"distance": distance, "ns": mean * (count > 1)})
    sums = parts.groupby(bursts["phase"].to_numpy()).sum()
    return mean, (sums["distance"] / sums["ns"]).fillna(0)


def _totals(works: Sequence["_Work"]) -> "pd.Series[float]":
    each = (pd.Series(np.bincount(w.phase, w.lengths, len(w.phases)), w.phases) for w in works)
    return pd.concat(each).groupby(level=0).sum()


def _timed(totals: "pd.Series[float]") -> float:
    """The sum of the phases inside the program's window, if it marks one."""
    opened, closed = (totals.index.str[_MARKS.index(mark)] == "1" for mark in ("open", "close"))
    return max(1.0, float(totals[~closed & (opened | (not opened.any()))].sum()))


class _Work:
    """One rank's time, cut at every call, region and mark into pieces.

    A piece has its `phase` and its `burst`, which is the work between two MPI calls. One inside
    MPI has no length. A phase's name begins with a digit for each mark: whether it has passed.
    """

    def __init__(self, rank: Rank) -> None:
        self.folded, self.number = (folded := FoldedRank(rank)), rank.number
        self.process = process = folded.process
        moments = {name: round(at.time * 1e9) for name, at in process.moments.items()}
        timers = folded.events[~folded.in_mpi]
        node, start, end = process.spans().T
        self.node = np.append(node.astype(int), timers["region"])
        self.start, self.end = (
            np.append(np.rint(seconds * 1e9).astype(int), timers[name])
            for seconds, name in ((start, "start"), (end, "end"))
        )

        real = ~_IS_IO[folded.function]
        starts = np.append(moments["init_start"], folded.start[real])
        ends = np.append(moments["init_end"], folded.end[real])
        self.functions = np.hstack([-1, -1, folded.function[real], -1])
        rows = folded.events[folded.in_mpi]
        joins = np.bincount(folded.call, rows["operation"] == Operation.COLLECTIVE)[real] > 0
        self.collectives = np.cumsum(np.hstack([0, 1, joins]))

        cuts = [*moments.values()], rows["start"], rows["end"], starts, self.start, self.end
        self.edges = np.unique(np.hstack(cuts))
        middle = self.edges[:-1] + 0.5
        self.burst = np.searchsorted(ends, middle)
        self.is_work = middle < np.append(starts, np.inf)[self.burst]
        self.lengths = np.diff(self.edges) * self.is_work
        stage = sum((middle > moments.get(m, np.inf)) << k for k, m in enumerate(_MARKS[::-1]))
        paths, region = self._regions(middle)
        self.phase, found = pd.factorize(region * 16 + stage)
        self.phases = [f"{code % 16:04b} {paths[code // 16]}" for code in found]

    def _regions(self, moments: Any) -> tuple[list[str], Any]:
        """Paths, and which of them is that of the main thread at each moment."""
        ids, span_id = np.unique(self.node, return_inverse=True)
        lines = [[self.process.nodes[n] for n in self.folded.lineage(id)] for id in ids.tolist()]
        depth = np.array([len(line) * (not line[-1].is_thread) if line else 0 for line in lines])
        own = np.flatnonzero(depth[span_id] > 0)
        own = own[np.argsort(self.start[own], kind="stable")]
        spans = {"start": self.start[own], "end": self.end[own], "depth": depth[span_id[own]]}
        paths = ["/".join(node.name for node in reversed(line)) for line in lines]
        return [*paths, ""], np.append(span_id[own], len(ids))[innermost_at(spans, moments)]

    def bursts(self, lengths: Any) -> pd.DataFrame:
        """Each has the phase of its longest piece."""
        count, order = len(self.collectives), np.argsort(lengths)
        phase = np.zeros(count, int)
        phase[self.burst[order]] = self.phase[order]
        table = pd.DataFrame(
            {
                "phase": np.array(self.phases, object)[phase],
                "collectives": self.collectives,
                "after": self.functions[:-1],
                "before": self.functions[1:],
            }
        )
        turn = table.groupby(_PLACE[:-1], sort=False).cumcount()
        return table.assign(turn=turn, ns=np.bincount(self.burst, lengths, count))

    def with_lengths(self, lengths: Any) -> Rank:
        """No piece vanishes, since calls are told apart by their times."""
        pieces = np.where(self.is_work, np.rint(lengths).clip(min=1), np.diff(self.edges))
        shifts = np.append(0, np.cumsum(pieces - np.diff(self.edges)))
        process = self.process

        def moved(ns: Any) -> Any:
            return ns + np.interp(ns, self.edges, shifts)

        def in_seconds(seconds: Any) -> Any:
            return moved(np.multiply(seconds, 1e9)) / 1e9

        ids, span_id = np.unique(self.node, return_inverse=True)
        begin, started = (process.moments[name].time for name in ("begin", "init_start"))
        starting = (in_seconds(started) - begin) / max(started - begin, 1e-9)

        def snapshot(old: Snapshot) -> Snapshot:
            start, end = (np.minimum(ns, old.time * 1e9) for ns in (self.start, self.end))
            growth = np.bincount(span_id, moved(end) - moved(start) - (end - start)) / 1e9
            grown = dict(zip(ids.tolist(), growth.tolist(), strict=True))
            regions = {  # the interpreter's own start has no span
                node: (calls, seconds + grown[node] if node in grown else seconds * starting)
                for node, (calls, seconds) in old.regions.items()
            }
            return Snapshot(float(in_seconds(old.time)), regions, old.mpi)

        events, spans = self.folded.events.copy(), process.spans()
        events["start"], events["end"] = moved(events["start"]), moved(events["end"])
        spans = np.column_stack([spans[:, 0], in_seconds(spans[:, 1:])])
        around_init = {name: int(moved(process.head[name])) for name in ("init_start", "init_end")}
        unfolded = replace(
            process,
            moments={name: snapshot(old) for name, old in process.moments.items()},
            nodes={
                n: at._replace(created=in_seconds(at.created)) for n, at in process.nodes.items()
            },
            steps=[own._replace(starts=in_seconds(own.starts)) for own in process.steps],
            head={**process.head, **around_init},
            events=lambda: events,
            spans=lambda: spans,
        )
        return replace(self.folded.rank, processes=[unfolded])

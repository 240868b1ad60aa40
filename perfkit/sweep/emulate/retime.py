"""Rewrites the records of ranks that shared cores, as the described machine would leave them.

Their clocks showed only work, and stood still inside MPI. A replay finds the length of each call,
and every later time of the rank moves by that much. The run is then collected like any other.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.trace.matching import match
from perfkit.emulation.machine import Machine
from perfkit.emulation.replay import Replay
from perfkit.record.interposer.functions import FUNCTIONS, NAMES
from perfkit.store.schema import Operation
from perfkit.sweep.collect.raw import FIRST_TIMER, RECORD, TIMER_SPAN, RawRank
from perfkit.sweep.collect.tree import RankTree

LONG_NS = 1_000_000  # as in the interposer
_IS_POLL = np.array([bool({"flag", "done"} & {*function.arguments}) for function in FUNCTIONS])
_IS_POLL[NAMES.index("MPI_Waitsome")] = False


def retime(ranks: Sequence[RawRank], machine: Machine, per_node: int) -> None:
    records = [FoldedRank(rank) for rank in ranks]
    events = pd.concat([record.for_replay() for record in records], ignore_index=True)
    replay = Replay(match(events))
    work = events["work"].to_numpy()[replay.calls]
    lengths = np.rint(replay.durations(machine, per_node, work, replay.is_io) * 1e9).astype(int)
    ends = np.cumsum([len(record.start) for record in records])
    ready = max(record.mpi.head["init_end"] for record in records)
    for record, own in zip(records, np.split(lengths, ends[:-1]), strict=True):
        record.stretch(own, ready)


class FoldedRank:
    """`start`, `end`, `region` and `function` are those of its calls. Times are in nanoseconds."""

    def __init__(self, rank: RawRank) -> None:
        assert rank.mpi
        self.rank, self.mpi = rank, rank.mpi
        self.events = rank.mpi.events()
        self.in_mpi = self.events["function"] != TIMER_SPAN
        rows = self.events[self.in_mpi]
        opens = np.diff(rows["start"], prepend=-1) != 0
        calls, self.call = rows[opens], np.cumsum(opens) - 1
        self.end, self.region, self.function = calls["end"], calls["region"], calls["function"]

        # Failed polls were a wait only if a poll then succeeded. Otherwise the program was working
        # between them, and would have been on any machine.
        polls = _IS_POLL[self.function]
        in_vain = polls & (calls["operation"] == Operation.NOTHING)
        others = np.where(in_vain, len(calls) - 1, np.arange(len(calls)))
        waited = polls[np.minimum.accumulate(others[::-1])[::-1]]
        self.start = np.where(in_vain & ~waited, self.end - 1, calls["start"])

    def for_replay(self) -> pd.DataFrame:
        rows = pd.DataFrame(self.events[self.in_mpi])
        work = (self.start - np.append(self.mpi.head["init_end"], self.end[:-1])) / 1e9
        beside = [id for id, branch in RankTree(self.rank).branches.items() if branch.thread]
        work[np.isin(self.region, beside)] = np.nan
        return rows.drop(columns=["region", "blocked"]).assign(
            rank=self.rank.rank,
            start=rows["start"] / 1e9,
            end=rows["end"] / 1e9,
            function=pd.Categorical.from_codes(rows["function"], pd.Index(NAMES)),
            work=work[self.call],
        )

    def stretch(self, lengths: Any, ready: int) -> None:
        """Give the calls these lengths, and let MPI_Init return at `ready`."""
        head, growth = self.mpi.head, lengths - (self.end - self.start)
        shifts = ready - head["init_end"] + np.append(0, np.cumsum(growth))
        self.knots = np.column_stack([self.start, self.end]).ravel()
        self.shifts = np.column_stack([shifts[:-1], shifts[1:]]).ravel()
        start = self.start + shifts[:-1]

        for name, times in (("start", start), ("end", start + lengths)):
            column = self.events[name]
            column[~self.in_mpi] = self._moved(column[~self.in_mpi])
            column[self.in_mpi] = times[self.call]
        with self.mpi.path.open("r+b") as file:
            file.seek(RECORD.itemsize)
            self.events.tofile(file)
        calls = self.events[self.in_mpi][np.diff(self.call, prepend=-1) > 0]
        longest = np.sort(np.argsort(-lengths)[: RECORD["long_call"].shape[0]])
        self.mpi.long_calls = calls[longest[lengths[longest] >= LONG_NS]]
        self._set_totals(lengths)
        self._stretch_regions(growth)

        times = {"start": 0, "end": max(head["exit"], head["finalize_start"])}
        self.rank.facts |= {name: float(self._moved(ns)) / 1e9 for name, ns in times.items()}
        head |= {"init_end": ready, "first_sync": ready, "last_sync": 0}
        head["finalize_start"] = int(start[-1] + lengths[-1])

    def _moved(self, ns: Any) -> Any:
        return ns + np.interp(ns, self.knots, self.shifts)

    def _moved_seconds(self, seconds: Any) -> Any:
        return self._moved(np.multiply(seconds, 1e9)) / 1e9

    def _set_totals(self, lengths: Any) -> None:
        """Events do not name their caller, so callers share a function's time by their calls."""
        totals = self.mpi.totals = self.mpi.totals.copy()
        keys, table = ["region", "function"], pd.DataFrame(totals)
        spent = pd.Series(lengths).groupby([self.region, self.function]).sum()
        spent = spent.reindex(pd.MultiIndex.from_frame(table[keys]), fill_value=0)
        share = table["calls"] / table.groupby(keys)["calls"].transform("sum")
        totals["ns"] = spent.to_numpy() * share.to_numpy()

    def _stretch_regions(self, growth: Any) -> None:
        python, timers = self.rank.python, self.mpi.timers.copy()
        parents = {FIRST_TIMER - index: id for index, id in enumerate(timers["parent"].tolist())}
        nodes = python.nodes if python else {}
        parents |= {id: node["parent"] for id, node in nodes.items() if "parent" in node}
        grown = dict.fromkeys(parents, 0)
        region: Any
        for region, ns in pd.Series(growth).groupby(self.region).sum().items():
            while region in parents:
                grown[region] += ns
                region = parents[region]
        timers["ns"] += np.array([grown[FIRST_TIMER - index] for index in range(len(timers))], int)
        self.mpi.timers = timers
        if not python:
            return

        spans = python.spans()
        spans[:, 1:] = self._moved_seconds(spans[:, 1:])
        spans.tofile(python.path.with_suffix(".spans"))
        for moment, snapshot in python.snapshots.items():
            snapshot["time"] = float(self._moved_seconds(snapshot["time"]))
            if moment not in ("finalize", "exit"):
                continue
            for total in snapshot["totals"]:
                total[2] += grown.get(total[0], 0) / 1e9
            end, seconds = np.reshape(snapshot["startup"], (-1, 2)).T
            start, end = self._moved_seconds([end - seconds, end])
            snapshot["startup"] = np.column_stack([end, end - start]).tolist()
            for steps in snapshot["steps"]:
                node, _, stretch, _, starts = steps
                _, start, end = spans[spans[:, 0] == node].T
                sums = np.bincount(np.arange(len(start)) // stretch, end - start, len(starts))
                steps[3:] = sums[: len(starts)].tolist(), self._moved_seconds(starts).tolist()

"""One process's regions, and their self times in a stretch."""

from collections.abc import Iterable, Mapping
from itertools import count, takewhile
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.records import AWAITED, FIRST_TIMER, Node, Process, Snapshot, Totals
from perfkit.sweep.collect.branches import Branch, Branches
from perfkit.sweep.collect.window import Stretch

_IS_IO = np.array([function.kind == "FILE_IO" for function in FUNCTIONS])


class Times(NamedTuple):
    """Arrays over a tree's branches. The self times of the main thread add up to the stretch."""

    calls: Any
    seconds: Any
    call_sites: Any
    """Calls, bytes and seconds for each of the process's call sites."""


class RegionTree:
    """The process's part of the run's `branches`. A place is an index into its `numbers`.

    The place past the last stands for no branch.
    """

    def __init__(self, process: Process, branches: Branches) -> None:
        self.process, self.branches = process, branches
        self._of_node = _branches_of(process.nodes, branches)
        regions, functions, _ = process.call_sites.T
        is_call = (functions >= 0) | (functions == AWAITED)
        is_io = _IS_IO[functions.clip(0)] & (functions >= 0)
        kinds, kind = np.unique((2 * regions + is_io)[is_call], return_inverse=True)
        in_mpi = [branches.mpi(self.branch(k // 2), k % 2) for k in kinds.tolist()]

        own = sorted({branches.root, *self._of_node.values(), *in_mpi}, key=attrgetter("number"))
        self.numbers = np.array([branch.number for branch in own])
        self.on_main = np.array([branch.thread is None for branch in own])
        self._parents = self.places([branch.parent for branch in own])
        self.of_sites = np.full(len(regions), len(own))
        self.of_sites[is_call] = self.places(in_mpi)[kind]
        self.in_mpi = np.bincount(self.of_sites, minlength=len(own))[: len(own)] > 0
        timers = takewhile(bool, map(self._of_node.get, count(FIRST_TIMER, -1)))
        self._of_timers = self.places(timers)

    def branch(self, node: int | None) -> Branch:
        return self._of_node.get(node, self.branches.root)

    def places(self, branches: Iterable[Branch | None]) -> Any:
        numbers = np.array([branch.number if branch else -1 for branch in branches], int)
        at = self.numbers.searchsorted(numbers)
        return np.where(self.numbers.take(at, mode="clip") == numbers, at, len(self.numbers))

    def callers_of(self, sites: Any) -> Any:
        """The numbers of the branches in which these call sites are."""
        return self.numbers[self._parents[self.of_sites[sites]]]

    def times(self, stretches: Iterable[Stretch]) -> Times:
        none = np.zeros(len(self.numbers))
        total = Times(none, none, np.zeros(self.process.call_sites.shape))
        for stretch in stretches:
            times = self._between(stretch.first, stretch.last)
            if stretch.start > stretch.first.time:
                self._drop_head(times, stretch.first.time, stretch.start)
            total = Times(*map(np.add, total, times))
        return total

    def _between(self, first: Snapshot, last: Snapshot) -> Times:
        sites = (last.mpi - first.mpi) / (1, 1, 1e9)
        calls, inclusive = self._inclusive(Totals.of(first.regions), Totals.of(last.regions), sites)
        is_top = self._parents == len(self.numbers)
        inclusive = np.where(is_top, np.inf, inclusive.clip(0))
        inclusive[0] = max(0, last.time - first.time)
        while True:
            inside = np.bincount(self._parents, np.where(is_top, 0, inclusive))[:-1]
            # Children exceed their parent where a PETSc stage outlives the region that pushed it.
            if not (over := inside > inclusive + 1e-10).any():
                break
            scales = np.ones(len(inside) + 1)
            scales[:-1][over] = inclusive[over] / inside[over]
            inclusive *= scales[self._parents]
        own = (inclusive - inside).clip(0)
        return Times(calls.round(), np.where(np.isinf(own), 0, own), sites)

    def _inclusive(self, first: Totals, last: Totals, sites: Any) -> list[Any]:
        """Calls, and seconds with those of children."""
        regions = self.places(map(self._of_node.get, last.regions))
        before = [first.regions.get(id, (0, 0)) for id in last.regions]
        grown = np.subtract([*last.regions.values()], before).reshape(-1, 2)
        timers = last.timers - (first.timers if len(first.timers) else 0)
        amounts = np.concatenate([grown, timers / (1, 1e9), sites[:, ::2]])
        places = regions, self._of_timers[: len(timers)], self.of_sites[: len(sites)]
        at, size = np.concatenate(places), len(self.numbers)
        return [np.bincount(at, column, size + 1)[:size].astype(float) for column in amounts.T]

    def _drop_head(self, times: Times, since: float, until: float) -> None:
        """Take out what the rank did before the window opened.

        Its long MPI calls are known by their times. The rest is shared among the regions that it
        had entered by then.
        """
        left, seconds = until - since, times.seconds
        calls, (regions, functions, _) = self.process.long_calls(), self.process.call_sites.T
        calls = calls[(calls["start"] < until * 1e9) & (calls["end"] > since * 1e9)]
        for start, end, region, function, *_ in calls.tolist():
            (sites,) = np.nonzero((regions == region) & (functions == function))
            if len(sites) and self.on_main[at := self.of_sites[sites[0]]]:
                taken = min(min(end / 1e9, until) - max(start / 1e9, since), seconds[at])
                seconds[at], left = seconds[at] - taken, left - taken
                for site in (times.call_sites[index] for index in sites):
                    site[2], taken = max(0, site[2] - taken), max(0, taken - site[2])
        for among in (self._entered(until, seconds), self.on_main):
            if left > 0 and (total := seconds[among].sum()) > 0:
                seconds[among] *= max(0, 1 - left / total)
                left -= total

    def _entered(self, until: float, seconds: Any) -> Any:
        """The places with time outside communication, less regions first entered after `until`."""
        later = [self._of_node[id] for id, n in self.process.nodes.items() if n.created >= until]
        (used,) = np.nonzero(self.on_main & (seconds > 0))
        branches, left_out = map(self.branches.__getitem__, self.numbers[used].tolist()), set(later)
        return used[[b not in left_out and b.category != "communication" for b in branches]]


def _branches_of(nodes: Mapping[int, Node], branches: Branches) -> dict[int | None, Branch]:
    """A region's parent may be a timer, and a timer's a region, so it may come later in `nodes`."""
    found: dict[int | None, Branch] = {}
    pending = [*reversed(list(nodes))]
    while pending:
        name, parent, category, automatic, is_thread, _ = nodes[id := pending.pop()]
        if is_thread:
            found[id] = branches.thread(name)
        elif parent in found or parent is None or parent not in nodes:
            found[id] = branches.child(found.get(parent, branches.root), name, category, automatic)
        else:
            pending += id, parent
    return found

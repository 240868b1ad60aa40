"""The earliest times of events that depend on each other, some of them queueing for links."""

from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class Graph:
    """Its first vertices are calls, rank after rank. An edge leaves a call's start, and holds up
    a call's end. A call starts `work` after the one before has ended, and lasts at least `cost`.
    """

    def __init__(self, is_first: NDArray[np.bool_], work: Floats, cost: Floats) -> None:
        self.is_first, self.work, self.cost = is_first, work, cost
        self.size = len(work)
        self.edges: list[tuple[Any, ...]] = []
        self.transfers = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]

    def add_vertices(self, seconds: Floats, one_link: Any = 0, other_link: Any = 0) -> Integers:
        """Each occupies two links for `seconds`, in the order of their becoming ready."""
        self.transfers.append(np.broadcast_arrays(seconds, one_link, other_link))  # type: ignore[arg-type]
        self.size += len(seconds)
        return np.arange(self.size - len(seconds), self.size)

    def connect(self, source: Integers, target: Integers, delay: Any, where: Any = True) -> None:
        """A target of -1 is an operation that nobody waited for."""
        kept = where & (target >= 0)
        self.edges.append((source[kept], target[kept], np.broadcast_to(delay, kept.shape)[kept]))

    def durations(self) -> Floats | None:
        """How long each call lasts, or None if some wait for each other."""
        source, target, delay = map(np.concatenate, zip(*self.edges, strict=True))
        calls = len(self.work)

        # Only vertices that can be held up become nodes. Any other call starts at a fixed offset
        # from the last such node of its rank, or from node 0, the start.
        is_node = np.arange(self.size) >= calls
        is_node[target] = True
        node = np.cumsum(is_node)
        held = np.flatnonzero(is_node[:calls])
        begins_stretch = self.is_first | np.roll(is_node[:calls], 1)
        stretch = np.maximum.accumulate(np.where(begins_stretch, np.arange(calls), 0))
        start = np.cumsum(self.work + self.cost) - self.cost
        anchor = np.append(np.where(self.is_first[stretch], 0, node[stretch - 1]), node[calls:])
        offset = np.pad(start - (start - self.work)[stretch], (0, self.size - calls))

        source, target = np.append(source, held), np.append(target, held)
        delay = np.append(delay, self.cost[held]) + offset[source]
        columns = map(np.concatenate, zip(*self.transfers, strict=True))
        transfers = [np.pad(column, (len(held) + 1, 0)) for column in columns]
        times = _earliest(anchor[source], node[target], delay, *transfers)
        if times is None:
            return None
        lengths = self.cost.copy()
        lengths[held] = np.maximum(0, times[node[held]] - times[anchor[held]] - offset[held])
        return lengths


def _earliest(source: Integers, target: Integers, delay: Floats, *transfers: Any) -> Floats | None:
    """Nodes are settled as soon as all before them are. Transfers wait until nothing else can be
    settled, since only then is the earliest of them known."""
    seconds, one_link, other_link = transfers
    order = np.argsort(source, kind="stable")
    first_edge = np.searchsorted(source[order], np.arange(len(seconds) + 1))
    result, unmet = np.zeros(len(seconds)), np.bincount(target, minlength=len(seconds))
    free = [0.0] * (1 + max(one_link.max(), other_link.max()))
    arrays = (first_edge, target[order], delay[order], result, unmet, *transfers)
    views: Any = map(memoryview, arrays)  # whose items are plain numbers, and quick
    edges, targets, delays, times, missing, lengths, ones, others = views

    ready = [0]
    queue: list[tuple[float, int]] = []
    while ready or queue:
        if ready:
            now = times[node := ready.pop()]
        else:
            now, node = heappop(queue)
            one, other, length = ones[node], others[node], lengths[node]
            free[one] = max(now, free[one]) + length
            free[other] = max(now, free[other]) + length
            now = times[node] = max(free[one], free[other])
        for edge in range(edges[node], edges[node + 1]):
            after = targets[edge]
            if (moment := now + delays[edge]) > times[after]:
                times[after] = moment
            left = missing[after] = missing[after] - 1
            if not left:
                if lengths[after]:
                    heappush(queue, (times[after], after))
                else:
                    ready.append(after)
    return None if unmet.any() else result

"""Turns the ranks' raw records into a run's tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from perfkit.record.interposer.functions import NAMES
from perfkit.store.records import AWAITED, TO_PEER, Rank
from perfkit.store.schema import CATEGORIES, IDLE
from perfkit.sweep.collect.branches import Branches
from perfkit.sweep.collect.columns import (
    Arrays,
    Numbering,
    as_columns,
    joined,
    kept,
    named,
    summed,
    texts,
)
from perfkit.sweep.collect.sampling.profile import Profile
from perfkit.sweep.collect.timings import Timings
from perfkit.sweep.collect.tree import RegionTree, Times
from perfkit.sweep.collect.window import Stretch, Window, find_window

LIBRARY_NAMES = {
    "libhypre": "Hypre",
    "libpetsc": "PETSc",
    "petsc.": "PETSc",
    "mpi.": "mpi4py",
    "libmpi_": "program",  # Fortran bindings, which the program called
    "libmpifort": "program",
    "libmpichfort": "program",
}


class _Part(NamedTuple):
    """One process of a rank, with its stretches in the window and their times."""

    rank: int
    tree: RegionTree
    stretches: list[Stretch]
    times: Times

    def rows(self, times: Times, *, on_main: bool = True) -> Arrays:
        """Rank, branch, calls and seconds."""
        rows = (self.tree.on_main == on_main) & ((times.seconds != 0) | (times.calls != 0))
        return [self.rank, *kept([self.tree.numbers, times.calls, times.seconds], rows)]


class RunTables:
    """`ranks` are all of a finished run's, in order."""

    def __init__(
        self, ranks: Sequence[Rank], wall_seconds: float, window: Window | None = None
    ) -> None:
        """`window` is given for ranks that a command has started for itself."""
        self.ranks, self.window, are_own = ranks, window or find_window(ranks), bool(window)
        self.branches = Branches()
        self.trees = [[RegionTree(p, self.branches) for p in rank.processes] for rank in ranks]
        self._parts = [part for number in range(len(ranks)) for part in self._parts_of(number)]
        self.overlapped = sum(_overlapped(part.tree, part.times) for part in self._parts)
        """Seconds in MPI of threads that ran beside their rank's main thread, over all ranks."""
        solves = np.array([b.category == "solve" and not b.automatic for b in self.branches])
        marks_solve = any(p.times.seconds[solves[p.tree.numbers]].any() for p in self._parts)
        self.unmarked = "overhead" if marks_solve else "solve"

        self.profile = Profile(self.branches, are_own)
        outside = joined(
            map(self._outside, self._parts if self.window.timer == "window" else ()), 4
        )
        inside = joined((rows for part in self._parts for rows in self._with_samples(part)), 4)
        for number, rank in enumerate(ranks):
            for samples in rank.helpers:
                self.profile.add_helper(number, samples(), self.trees[number][0])
        wait = [rank.uses_mpi or are_own for rank in ranks]
        self.timings = Timings(
            self.branches, self.unmarked, inside, outside, wait, self.window.seconds, wall_seconds
        )

        self.spent = self.timings.by_category()
        self.seconds = self.spent[:, :-1].sum(axis=1)
        seen = {category for path, category in self.timings.regions.items() if path != IDLE}
        seen |= {"solve", "io"} if self.profile.ranks else {"solve"}
        if (ranks[0].uses_mpi and not self.overlapped) or (are_own and self.profile.ranks):
            seen.add("communication")
        self.spent[:, [category not in seen for category in CATEGORIES]] = np.nan

    def columns(self) -> dict[str, dict[str, Any]]:
        tables, thread_seconds = {}, None
        if self.profile.keys:
            from perfkit.sweep.collect.sampling.tables import ProfileTables

            sampled = ProfileTables(self.profile, len(self.ranks), self.unmarked)
            tables = sampled.columns(self.timings.slowest_ranks())
            thread_seconds = sampled.thread_seconds()
        ranks = rank_rows(self.ranks, self.seconds, self.spent, thread_seconds)
        return tables | {
            "timings": self.timings.columns(),
            "ranks": as_columns("ranks", ranks),
            "steps": named("steps", joined(self._steps(), 4)),
            "counters": as_columns("counters", self._counters()),
            "threads": named("threads", self._threads()),
            "mpi": named("mpi", self._mpi()),
            "messages": named("messages", summed(joined(map(_messages, self._parts), 4), 2)),
        }

    def _parts_of(self, rank: int) -> Iterator[_Part]:
        own = defaultdict(list)
        for stretch in self.window.timed[rank]:
            own[stretch.process].append(stretch)
        for index, tree in enumerate(self.trees[rank]):
            yield _Part(rank, tree, own[index], tree.times(own[index]))

    def _outside(self, part: _Part) -> Arrays:
        trees, stages = self.trees[part.rank], self.window.stages[part.rank]
        whole = part.tree.times(stage for stage in stages if trees[stage.process] is part.tree)
        return part.rows(Times(*map(np.subtract, whole, part.times)))

    def _with_samples(self, part: _Part) -> Iterator[Arrays]:
        rank, tree, stretches, times = part
        if tree.process.samples and stretches:
            moved = self.profile.add(rank, tree.process.samples(), tree, stretches, times.seconds)
            yield [rank, np.fromiter(moved, int), 0, np.fromiter(moved.values(), float)]
        yield part.rows(times)

    def _steps(self) -> Iterator[Arrays]:
        done = [0] * len(self.ranks)
        for rank, tree, stretches, _ in self._parts:
            for steps, seconds in (found for own in stretches for found in _steps_in(tree, own)):
                yield [rank, done[rank] + steps.cumsum() - steps, steps, seconds]
                done[rank] += steps.sum()

    def _counters(self) -> Iterable[tuple[Any, ...]]:
        sums: dict[tuple[int, str, str], tuple[int, float]] = {}
        for rank, tree, *_ in self._parts:
            for node, name, calls, value in tree.process.counters:
                before = sums.get(key := (rank, tree.branch(node).label, name), (0, 0))
                sums[key] = before[0] + calls, before[1] + value
        return (key + amounts for key, amounts in sums.items())

    def _threads(self) -> Arrays:
        rank, branch, calls, seconds = joined(
            (p.rows(p.times, on_main=False) for p in self._parts), 4
        )
        places = Numbering()
        place = places.of((b.thread, b.path, b.category or self.unmarked) for b in self.branches)
        rows = kept([rank, place[branch], calls, seconds], (seconds > 1e-9) | (calls != 0))
        rank, place, calls, seconds = summed(rows, 2)
        names = (texts(known, place) for known in zip(*places, strict=True))
        return [rank, *names, calls.astype(int), seconds]

    def _mpi(self) -> Arrays:
        paths, libraries = Numbering(), Numbering()
        inside = paths.of(branch.label for branch in self.branches)
        outside = paths.of(branch.startup_path for branch in self.branches)

        def rows(part: _Part) -> Iterator[Arrays]:
            process, timed = part.tree.process, part.times.call_sites
            _, function, caller = process.call_sites.T
            names = libraries.of(map(_library_name, process.libraries))
            rest = process.moments["end"].mpi / (1, 1, 1e9) - timed
            for path, amounts in ((inside, timed), (outside, rest)):
                (used,) = np.nonzero((function >= 0) & (amounts[:, 0] != 0))
                site = path[part.tree.callers_of(used)], function[used], names[caller[used]]
                yield [part.rank, *site, *amounts[used].T]

        table = joined((own for part in self._parts for own in rows(part)), 7)
        rank, path, function, library, calls, size, seconds = summed(table, 4)
        names = texts(paths, path), texts(NAMES, function), texts(libraries, library)
        return [rank, *names, calls.astype(int), size.astype(int), seconds]


def _messages(part: _Part) -> Arrays:
    sites, totals = part.tree.process.call_sites, part.tree.process.moments["end"].mpi
    (used,) = np.nonzero(sites[:, 1] == TO_PEER)
    return [part.rank, sites[used, 2], *totals[used, :2].T]


def _overlapped(tree: RegionTree, times: Times) -> float:
    """What its threads spent in MPI while the main thread did not wait for them."""
    (beside,) = np.nonzero(tree.in_mpi & ~tree.on_main)
    calls = [at for at in beside if tree.branches[tree.numbers[at]].category == "communication"]
    awaited = times.call_sites[tree.process.call_sites[:, 1] == AWAITED, 1].sum()
    return max(0, float(times.seconds[calls].sum() - awaited / 1e9))


def _steps_in(tree: RegionTree, part: Stretch) -> Iterator[tuple[Any, Any]]:
    """Numbers of steps, and their mean time. The window may cut the first one short."""
    for node, calls, stretch, sums, starts in tree.process.steps:
        branch = tree.branch(node)
        if branch.in_startup or branch.thread or branch.path.split("/").count("step") != 1:
            continue
        start = np.array(starts)
        steps = np.minimum(stretch, calls - np.arange(len(start)) * stretch)
        seconds = sums - (part.start - start).clip(0)
        inside = (part.first.time <= start) & (start < part.last.time) & (seconds > 0)
        yield steps[inside], seconds[inside] / steps[inside]


def rank_rows(
    ranks: Sequence[Rank], seconds: Any, spent: Any, thread_seconds: Any = None
) -> Iterator[tuple[Any, ...]]:
    for number, rank in enumerate(ranks):
        facts = rank.facts
        times = [None if np.isnan(value) else value for value in spent[number].tolist()]
        place = (number, facts["host"], ",".join(map(str, facts["cores"])))
        working = None if thread_seconds is None else thread_seconds[number]
        yield *place, seconds[number], *times, facts["cpu_seconds"], facts["peak_bytes"], working


@cache
def _library_name(file: str) -> str:
    for prefix, name in LIBRARY_NAMES.items():
        if file.lower().startswith(prefix):
            return name
    return file.partition(".")[0] if ".so" in file else "program"

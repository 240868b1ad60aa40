"""Turns the ranks' raw records into a run's tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import add
from typing import Any

import numpy as np

from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.records import AWAITED, TO_PEER, Rank
from perfkit.store.schema import CATEGORIES, IDLE, POINT_COLUMNS, TABLES, UNMARKED
from perfkit.sweep.collect.sampling.profile import Profile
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

Rows = list[tuple[Any, ...]]


class RunTables:
    """`ranks` are all of a finished run's, in order."""

    def __init__(
        self, ranks: Sequence[Rank], wall_seconds: float, window: Window | None = None
    ) -> None:
        """`window` is given for ranks that a command has started for itself."""
        self.ranks, self.window, self.are_own = ranks, window or find_window(ranks), bool(window)
        self.trees = [[RegionTree(process) for process in rank.processes] for rank in ranks]
        self.timed = [self._times(n, own) for n, own in enumerate(self.window.timed)]
        marks_solve = any(
            branch.category == "solve" and not branch.automatic and seconds
            for own in self.timed
            for _, times in own
            for branch, seconds in times.seconds.items()
        )
        self.unmarked = "overhead" if marks_solve else "solve"
        self.profile = Profile(self.are_own)
        for number in range(len(ranks)):
            self._add_samples(number)
        self.overlapped = sum(_overlapped(*part) for own in self.timed for part in own)
        """Seconds in MPI of threads that ran beside their rank's main thread, over all ranks."""

        rows = (row for n in range(len(ranks)) for row in self._timings(n, wall_seconds))
        self.timings = summed(_one_category_each(rows), keys=3)
        self.spent = np.zeros((len(ranks), len(CATEGORIES)))
        for rank, _, category, _, seconds in self.timings:
            self.spent[rank, CATEGORIES.index(category)] += seconds
        self.seconds = self.spent[:, :-1].sum(axis=1)
        seen = {row[2] for row in self.timings if row[1] != IDLE} | {"solve"}
        seen |= {"io"} if self.profile.ranks else set()
        if (ranks[0].uses_mpi and not self.overlapped) or (self.are_own and self.profile.ranks):
            seen.add("communication")
        self.spent[:, [category not in seen for category in CATEGORIES]] = np.nan

    def columns(self) -> dict[str, dict[str, Any]]:
        tables, thread_seconds = {}, None
        if self.profile.keys:
            from perfkit.sweep.collect.sampling.tables import ProfileTables

            sampled = ProfileTables(self.profile, len(self.ranks), self.unmarked)
            slowest = {
                row[1]: row[0] for row in sorted(self.timings, key=lambda row: (row[4], -row[0]))
            }
            tables, thread_seconds = sampled.columns(slowest), sampled.thread_seconds()
        rows: dict[str, Iterable[tuple[Any, ...]]] = {
            "timings": self.timings,
            "ranks": rank_rows(self.ranks, self.seconds, self.spent, thread_seconds),
            "steps": self._steps(),
            "counters": summed(self._counters(), keys=3),
            "threads": summed(self._threads(), keys=4),
            "mpi": summed(self._mpi(), keys=4),
            "messages": summed(self._messages(), keys=2),
        }
        return tables | {name: as_columns(name, table) for name, table in rows.items()}

    def _add_samples(self, rank: int) -> None:
        for tree in self.trees[rank]:
            parts = [times for own, times in self.timed[rank] if own is tree]
            if tree.process.samples and parts:
                self.profile.add(rank, tree.process.samples(), tree, parts)
        for samples in self.ranks[rank].helpers:
            self.profile.add_helper(rank, samples(), self.trees[rank][0])

    def _times(self, rank: int, stretches: Iterable[Stretch]) -> list[tuple[RegionTree, Times]]:
        trees = self.trees[rank]
        return [(trees[part.process], trees[part.process].times(part)) for part in stretches]

    def _timings(self, rank: int, wall_seconds: float) -> Iterator[tuple[Any, ...]]:
        """Self times that add up to the wall time, and inside the window to its length."""
        inside = [
            (
                branch.path or UNMARKED,
                branch.category or self.unmarked,
                times.calls[branch],
                seconds,
            )
            for _, times in self.timed[rank]
            for branch, seconds in times.seconds.items()
            if not branch.thread and (seconds > 1e-9 or times.calls[branch])
        ]
        idle = self.window.seconds - sum(row[3] for row in inside)
        if (self.ranks[rank].uses_mpi or self.are_own) and idle > 1e-7:
            inside.append((IDLE, "communication", 0, idle))
        room = max(0, wall_seconds - sum(row[3] for row in inside))
        outside = list(self._outside(rank)) if self.window.timer == "window" else []
        spent = sum(seconds for *_, seconds in outside)
        scale = min(1, room / spent) if spent else 1  # a rank's idle time may have been in these

        yield rank, "startup", "startup", int(not outside), room - scale * spent
        yield from ((rank, *row) for row in inside)
        yield from ((rank, path, "startup", calls, scale * s) for path, calls, s in outside)

    def _outside(self, rank: int) -> Iterator[tuple[str, int, float]]:
        spent, entered = defaultdict[str, float](float), Counter[str]()
        whole = self._times(rank, self.window.stages[rank])
        for sign, parts in ((1, whole), (-1, self.timed[rank])):
            for _, times in parts:
                for branch, seconds in times.seconds.items():
                    if not branch.thread:
                        spent[branch.startup_path] += sign * seconds
                        if not branch.automatic:
                            entered[branch.startup_path] += sign * times.calls[branch]
        for path, seconds in spent.items():
            calls = entered[path]
            if seconds > 1e-7 or calls:
                yield path, calls, max(0, seconds)

    def _steps(self) -> Iterator[tuple[Any, ...]]:
        for number, stretches in enumerate(self.window.timed):
            step = 0
            for part in stretches:
                for steps, seconds in _steps_in(self.trees[number][part.process], part):
                    yield number, step, steps, seconds
                    step += steps

    def _all_trees(self) -> Iterator[tuple[int, RegionTree]]:
        return ((number, tree) for number, trees in enumerate(self.trees) for tree in trees)

    def _counters(self) -> Iterator[tuple[Any, ...]]:
        for number, tree in self._all_trees():
            for node, name, calls, value in tree.process.counters:
                yield number, tree.branch(node).label, name, calls, value

    def _threads(self) -> Iterator[tuple[Any, ...]]:
        for number, own in enumerate(self.timed):
            for _, times in own:
                for branch, seconds in times.seconds.items():
                    if branch.thread and (seconds > 1e-9 or times.calls[branch]):
                        place = branch.thread, branch.path, branch.category or self.unmarked
                        yield number, *place, times.calls[branch], seconds

    def _mpi(self) -> Iterator[tuple[Any, ...]]:
        for number, tree in self._all_trees():
            process = tree.process
            libraries = [_library_name(name) for name in process.libraries]
            whole = process.moments["end"].mpi / (1, 1, 1e9)
            timed = (times.call_sites for own, times in self.timed[number] if own is tree)
            inside = sum(timed, np.zeros(whole.shape))
            parts = process.call_sites.tolist(), inside.tolist(), (whole - inside).tolist()
            for (region, function, caller), *amounts in zip(*parts, strict=True):
                branch = tree.branch(region)
                paths = branch.label, branch.startup_path
                for path, (calls, size, seconds) in zip(paths, amounts, strict=True):
                    if function >= 0 and calls:
                        name = FUNCTIONS[function].name
                        yield number, path, name, libraries[caller], int(calls), int(size), seconds

    def _messages(self) -> Iterator[tuple[Any, ...]]:
        for number, tree in self._all_trees():
            sites, totals = tree.process.call_sites, tree.process.moments["end"].mpi
            for (_, function, peer), sums in zip(sites.tolist(), totals.tolist(), strict=True):
                if function == TO_PEER:
                    yield number, peer, *sums[:2]


def _overlapped(tree: RegionTree, times: Times) -> float:
    """What its threads spent in MPI while the main thread did not wait for them."""
    calls = (b for (_, is_io), b in tree.mpi_branches.items() if b.thread and not is_io)
    awaited = float(times.call_sites[tree.process.call_sites[:, 1] == AWAITED, 1].sum())
    return max(0, sum(times.seconds.get(branch, 0) for branch in calls) - awaited / 1e9)


def _steps_in(tree: RegionTree, part: Stretch) -> Iterator[tuple[int, float]]:
    """Numbers of steps, and their mean time. The window may cut the first one short."""
    for node, calls, stretch, sums, starts in tree.process.steps:
        branch = tree.branch(node)
        if branch.in_startup or branch.thread or branch.path.split("/").count("step") != 1:
            continue
        for index, (start, seconds) in enumerate(zip(starts, sums, strict=True)):
            steps, kept = (
                min(stretch, calls - index * stretch),
                seconds - max(0, part.start - start),
            )
            if part.first.time <= start < part.last.time and kept > 0:
                yield steps, kept / steps


def _one_category_each(timings: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    category_of: dict[str, str] = {}
    for rank, path, category, *sums in timings:
        is_first = category_of.setdefault(path, category) == category
        yield rank, path if is_first else f"{path} ({category})", category, *sums


def rank_rows(
    ranks: Sequence[Rank], seconds: Any, spent: Any, thread_seconds: Any = None
) -> Iterator[tuple[Any, ...]]:
    for number, rank in enumerate(ranks):
        facts = rank.facts
        times = [None if np.isnan(value) else value for value in spent[number].tolist()]
        place = (number, facts["host"], ",".join(map(str, facts["cores"])))
        working = None if thread_seconds is None else thread_seconds[number]
        yield *place, seconds[number], *times, facts["cpu_seconds"], facts["peak_bytes"], working


def as_columns(table: str, rows: Iterable[tuple[Any, ...]]) -> dict[str, Any]:
    given = ("run", *(POINT_COLUMNS if table == "timings" else ()))
    names = [name for name in TABLES[table].names if name not in given]
    columns = list(zip(*rows, strict=True)) or [()] * len(names)
    return dict(zip(names, columns, strict=True))


def summed(rows: Iterable[tuple[Any, ...]], keys: int) -> Rows:
    """Add up rows that agree in their first `keys` values."""
    sums: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for row in rows:
        key, amounts = row[:keys], row[keys:]
        sums[key] = tuple(map(add, sums[key], amounts)) if key in sums else amounts
    return [(*key, *amounts) for key, amounts in sums.items()]


def _library_name(file: str) -> str:
    for prefix, name in LIBRARY_NAMES.items():
        if file.lower().startswith(prefix):
            return name
    return file.partition(".")[0] if ".so" in file else "program"

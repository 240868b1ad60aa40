"""Turns the ranks' raw records into a run's tables."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import Any

import numpy as np

from perfkit.analysis.trace.late_start import startup_waits
from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.schema import CATEGORIES, POINT_COLUMNS, TABLES
from perfkit.sweep.collect.raw import TO_PEER, RawRank
from perfkit.sweep.collect.tree import Branch, RankTree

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

    def __init__(self, ranks: Sequence[RawRank], wall_seconds: float) -> None:
        self.ranks = ranks
        self.trees = [RankTree(rank) for rank in ranks]
        self.offsets = clock_offsets(ranks)
        marked = {
            b.category for tree in self.trees for b in tree.branches.values() if not b.automatic
        }
        self.unmarked = "overhead" if "solve" in marked else "solve"
        self.startup_wait: dict[tuple[int, int, int], float] = defaultdict(float)
        """By rank, region and function."""
        self.startup_wait_by_call: dict[tuple[int, int], float] = {}
        """By rank and the call's start."""
        self._move_startup_waits()

        self.timings = self._timings(wall_seconds)
        self.spent = np.zeros((len(ranks), len(CATEGORIES)))
        for rank, _, category, _, seconds in self.timings:
            self.spent[rank, CATEGORIES.index(category)] += seconds
        self.seconds = self.spent[:, :-1].sum(axis=1)
        seen = {row[2] for row in self.timings} | {"solve"}
        self.overlapped = sum(tree.overlapped_mpi() for tree in self.trees)
        """Seconds in MPI of threads that ran beside their rank's main thread, over all ranks."""
        if all(rank.mpi for rank in ranks) and not self.overlapped:
            seen.add("communication")
        self.spent[:, [category not in seen for category in CATEGORIES]] = np.nan

    def columns(self) -> dict[str, dict[str, Any]]:
        rows: dict[str, Iterable[tuple[Any, ...]]] = {
            "timings": self.timings,
            "ranks": rank_rows(self.ranks, self.seconds, self.spent),
            "steps": self._steps(),
            "counters": summed(self._counters(), keys=3),
            "threads": summed(self._threads(), keys=4),
            "mpi": summed(self._mpi(), keys=4),
            "messages": self._messages(),
        }
        return {name: as_columns(name, table) for name, table in rows.items()}

    def _move_startup_waits(self) -> None:
        calls, places, startups = [], [], []
        for number, (rank, tree) in enumerate(zip(self.ranks, self.trees, strict=True)):
            offset = self.offsets[number]
            snapshots = rank.python.snapshots if rank.python else {}
            log = (snapshots.get("finalize") or snapshots.get("exit") or {}).get("startup", [])
            startups += [(number, end - offset, seconds) for end, seconds in log]
            for start, end, region, function, *_ in (
                rank.mpi.long_calls.tolist() if rank.mpi else ()
            ):
                branch = tree.mpi_branch(region, function)
                if branch.category in ("communication", "io") and not branch.thread:
                    calls.append((number, start / 1e9 - offset, end / 1e9 - offset))
                    places.append((number, region, function, start))
        ready = np.array([tree.start for tree in self.trees]) - self.offsets
        waits = startup_waits(ready, np.reshape(startups, (-1, 3)), np.reshape(calls, (-1, 3)))
        for (number, region, function, start), seconds in zip(places, waits.tolist(), strict=True):
            if seconds:
                self.startup_wait[number, region, function] += seconds
                self.startup_wait_by_call[number, start] = seconds
        for (number, region, function), seconds in self.startup_wait.items():
            tree = self.trees[number]
            branch, parent = tree.mpi_branch(region, function), tree.branches[region]
            seconds = min(seconds, branch.seconds)
            branch.seconds -= seconds
            path = f"{parent.path}/startup wait".lstrip("/")
            parent.children.append(Branch("", "startup", True, 1, seconds, path=path))

    def _timings(self, wall_seconds: float) -> Rows:
        rows: Rows = []
        for number, tree in enumerate(self.trees):
            own = [*tree.timed_rows(), *tree.other_rows()]
            rest = max(0, wall_seconds - sum(row[3] for row in own))
            own.insert(0, ("startup", "startup", not any(row[0] == "startup" for row in own), rest))
            rows += [(number, path, cat or self.unmarked, round(n), s) for path, cat, n, s in own]
        category_of: dict[str, str] = {}
        for index, (number, path, category, *sums) in enumerate(rows):
            if category_of.setdefault(path, category) != category:  # one name, two categories
                rows[index] = (number, f"{path} ({category})", category, *sums)
        return summed(rows, keys=3)

    def _final_snapshots(self) -> Iterator[tuple[int, RankTree, dict[str, Any]]]:
        for number, (rank, tree) in enumerate(zip(self.ranks, self.trees, strict=True)):
            if rank.python and "exit" in rank.python.snapshots:
                yield number, tree, rank.python.snapshots["exit"]

    def _steps(self) -> Iterator[tuple[Any, ...]]:
        """Each step's time, less any compilation or other startup inside it."""
        waits = defaultdict(list)
        for (number, start), seconds in self.startup_wait_by_call.items():
            waits[number].append((start / 1e9, seconds))
        for number, tree, snapshot in self._final_snapshots():
            step = 0
            for node, calls, stretch, sums, starts in snapshot["steps"]:
                branch = tree.branches[node]
                timed = branch.category != "startup" and not branch.thread and branch.calls
                if not timed or branch.path.split("/").count("step") > 1:
                    continue
                kept = list(sums)
                for moment, seconds in [*snapshot["startup"], *waits[number]]:
                    index = bisect(starts, moment) - 1
                    if index >= 0 and moment <= starts[index] + sums[index]:
                        kept[index] = max(0, kept[index] - seconds)
                for index, seconds in enumerate(kept):
                    steps = max(1, min(stretch, round(calls) - index * stretch))
                    yield number, step, steps, seconds / steps
                    step += steps

    def _counters(self) -> Iterator[tuple[Any, ...]]:
        for number, tree, snapshot in self._final_snapshots():
            for node, name, calls, value in snapshot["counters"]:
                yield number, labelled(tree.branches.get(node, tree.root)), name, calls, value

    def _threads(self) -> Iterator[tuple[Any, ...]]:
        for number, tree in enumerate(self.trees):
            for thread, (path, category, calls, seconds) in tree.thread_rows():
                yield number, thread, path, category or self.unmarked, round(calls), seconds

    def _mpi(self) -> Iterator[tuple[Any, ...]]:
        for number, (rank, tree) in enumerate(zip(self.ranks, self.trees, strict=True)):
            if not rank.mpi:
                continue
            libraries = [_library_name(name) for name in rank.mpi.libraries]
            left: dict[tuple[int, int, int], float] = {}
            for region, function, caller, calls, size, ns in rank.mpi.totals.tolist():
                if function >= 0:
                    place = (number, region, function)
                    left.setdefault(place, self.startup_wait.get(place, 0))
                    left[place] -= (waited := min(left[place], ns / 1e9))
                    path = labelled(tree.branches.get(region, tree.root))
                    name = FUNCTIONS[function].name
                    yield number, path, name, libraries[caller], calls, size, ns / 1e9 - waited

    def _messages(self) -> Iterator[tuple[Any, ...]]:
        for number, rank in enumerate(self.ranks):
            for _, function, peer, messages, size, _ in (
                rank.mpi.totals.tolist() if rank.mpi else ()
            ):
                if function == TO_PEER:
                    yield number, peer, messages, size


def clock_offsets(ranks: Sequence[RawRank]) -> Any:
    """What each rank's clock read at a shared moment: the end of MPI_Init. A host has one clock."""
    moments = defaultdict(list)
    for rank in ranks:
        head = rank.mpi.head if rank.mpi else None
        moment = (head["first_sync"] or head["init_end"]) / 1e9 if head else rank.facts["start"]
        moments[rank.facts["host"]].append(moment)
    by_host = {host: median(times) for host, times in moments.items()}
    return np.array([by_host[rank.facts["host"]] for rank in ranks])


def rank_rows(ranks: Sequence[RawRank], seconds: Any, spent: Any) -> Iterator[tuple[Any, ...]]:
    for number, rank in enumerate(ranks):
        facts = rank.facts
        times = [None if np.isnan(value) else value for value in spent[number].tolist()]
        place = (number, facts["host"], ",".join(map(str, facts["cores"])))
        yield *place, seconds[number], *times, facts["cpu_seconds"], facts["peak_bytes"]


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
        sums[key] = (
            tuple(map(sum, zip(sums[key], amounts, strict=True))) if key in sums else amounts
        )
    return [(*key, *amounts) for key, amounts in sums.items()]


def labelled(branch: Branch) -> str:
    return f"({branch.thread})/{branch.path}".rstrip("/") if branch.thread else branch.path


def _library_name(file: str) -> str:
    for prefix, name in LIBRARY_NAMES.items():
        if file.lower().startswith(prefix):
            return name
    return file.partition(".")[0] if ".so" in file else "program"

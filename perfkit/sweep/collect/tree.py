"""One process's regions, with the path and category of each, and their self times in a stretch."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import Any

from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.records import AWAITED, Process, Snapshot
from perfkit.sweep.collect.window import Stretch


@dataclass(eq=False, slots=True)
class Branch:
    name: str
    category: str | None = None
    """As given; then, once placed, what it is inside the window. None is that of unmarked time."""
    automatic: bool = False
    created: float = -inf
    children: list["Branch"] = field(default_factory=list)
    path: str = ""
    startup_path: str = "startup"
    """Where its time outside the window goes. There, only the program's own regions stay apart."""
    in_startup: bool = False
    depth: int = 0
    thread: str | None = None

    @property
    def label(self) -> str:
        return f"({self.thread})/{self.path}".rstrip("/") if self.thread else self.path


@dataclass
class Times:
    calls: Counter[Branch] = field(default_factory=Counter)
    seconds: dict[Branch, float] = field(default_factory=dict)
    """Self time. That of the main thread's branches adds up to the stretch."""
    call_sites: Any = None
    """Calls, bytes and seconds for each of the process's call sites."""


class RegionTree:
    def __init__(self, process: Process) -> None:
        self.process, self.root = process, Branch("")
        self.branches = {
            number: Branch("", thread=node.name)
            if node.is_thread
            else Branch(node.name, node.category, node.automatic, node.created)
            for number, node in process.nodes.items()
        }
        self.threads = [branch for branch in self.branches.values() if branch.thread]
        for number, node in process.nodes.items():
            if not node.is_thread:
                self.branch(node.parent).children.append(self.branches[number])
        self.mpi_branches: dict[tuple[Branch, bool], Branch] = {}
        self._sampled: dict[tuple[Branch, str], Branch] = {}
        self.sites = [
            self.mpi_branch(region, function) if function >= 0 or function == AWAITED else None
            for region, function, _ in process.call_sites.tolist()
        ]
        for top in (self.root, *self.threads):
            _place(top)

    def branch(self, node: int | None) -> Branch:
        return self.root if node is None else self.branches.get(node, self.root)

    def mpi_branch(self, region: int, function: int) -> Branch:
        """The child of a region that holds its time in a function."""
        key = self.branch(region), function >= 0 and FUNCTIONS[function].kind == "FILE_IO"
        if key not in self.mpi_branches:
            branch = Branch(*(("MPI-IO", "io") if key[1] else ("MPI", "communication")), True)
            self.mpi_branches[key] = branch
            key[0].children.append(branch)
        return self.mpi_branches[key]

    def sampled_branch(self, parent: Branch, name: str, category: str) -> Branch:
        """A child for what samples show of a region's time. No clock times it."""
        path = f"{parent.path}/{name}".lstrip("/")
        child = Branch(name, category, True, path=path, startup_path=parent.startup_path)
        return self._sampled.setdefault((parent, name), child)

    def times(self, stretch: Stretch) -> Times:
        times = self.between(stretch.first, stretch.last)
        if stretch.start > stretch.first.time:
            self._drop_head(times, stretch.first.time, stretch.start)
        return times

    def between(self, first: Snapshot, last: Snapshot) -> Times:
        """Branches that were not visited are left out."""
        sites, before = (last.mpi - first.mpi) / (1, 1, 1e9), dict(first.regions.items())
        calls, inclusive = Counter[Branch](), dict[Branch, float]()
        for number, (count, seconds) in last.regions.items():
            count_before, seconds_before = before.get(number) or (0, 0)
            changed = count != count_before or seconds != seconds_before
            if changed and (branch := self.branches.get(number)):
                calls[branch] = round(count - count_before)
                inclusive[branch] = seconds - seconds_before
        (used,) = sites.any(axis=1).nonzero()
        for site, (count, _, seconds) in zip(used.tolist(), sites[used].tolist(), strict=True):
            if branch := self.sites[site]:
                calls[branch] = calls.get(branch, 0) + round(count)
                inclusive[branch] = inclusive.get(branch, 0) + seconds
        own = dict(_self_times(self.root, last.time - first.time, inclusive))
        for top in (top for thread in self.threads for top in thread.children):
            own.update(_self_times(top, inclusive.get(top, 0), inclusive))
        return Times(calls, own, sites)

    def _drop_head(self, times: Times, since: float, until: float) -> None:
        """Take out what the rank did before the window opened.

        Its long MPI calls are known by their times. The rest is shared among the regions that it
        had entered by then.
        """
        left, seconds = until - since, times.seconds
        calls, (regions, functions, _) = self.process.long_calls, self.process.call_sites.T
        calls = calls[(calls["start"] < until * 1e9) & (calls["end"] > since * 1e9)]
        for start, end, region, function, *_ in calls.tolist():
            if not (branch := self.mpi_branch(region, function)).thread:
                taken = min(min(end / 1e9, until) - max(start / 1e9, since), seconds.get(branch, 0))
                seconds[branch], left = seconds.get(branch, 0) - taken, left - taken
                here = (regions == region) & (functions == function)
                for site in (times.call_sites[index] for index in here.nonzero()[0]):
                    site[2], taken = max(0, site[2] - taken), max(0, taken - site[2])
        main = [branch for branch in seconds if not branch.thread]
        entered = [b for b in main if b.created < until and b.category != "communication"]
        for among in (entered, main):
            if left > 0 and (total := sum(map(seconds.__getitem__, among))) > 0:
                kept, left = max(0, 1 - left / total), left - total
                seconds.update({branch: seconds[branch] * kept for branch in among})


def _place(top: Branch) -> None:
    pending = [(top, False)]
    while pending:
        parent, is_compiling = pending.pop()
        for child in parent.children:
            is_startup = child.category == "startup"
            child.thread, child.depth = parent.thread, parent.depth + 1
            child.path = f"{parent.path}/{child.name}".lstrip("/")
            child.in_startup = parent.in_startup or is_startup
            child.startup_path = parent.startup_path
            if not child.automatic:
                stands_alone = (
                    is_startup and not parent.in_startup and parent.startup_path == "startup"
                )
                child.startup_path = (
                    f"{'' if stands_alone else parent.startup_path}/{child.name}".lstrip("/")
                )
            if is_startup or (is_compiling and not child.automatic):  # as a region inside `jit`
                child.category = "overhead"
            petsc_default = "solve" if child.automatic else None
            child.category = child.category or parent.category or petsc_default
            pending.append((child, is_compiling or (child.automatic and child.name == "compile")))


def _self_times(
    top: Branch, seconds: float, inclusive: dict[Branch, float]
) -> Iterator[tuple[Branch, float]]:
    pending = [(top, seconds)]
    while pending:
        branch, seconds = pending.pop()
        if spent := [(c, max(0, inclusive[c])) for c in branch.children if c in inclusive]:
            total = sum([seconds for _, seconds in spent])
            # Children exceed their parent where a PETSc stage outlives the region that pushed it.
            if total > seconds:
                spent = [(child, own * max(0, seconds) / (total or 1)) for child, own in spent]
            pending += spent[::-1]
            seconds -= total
        yield branch, seconds if seconds > 0 else 0

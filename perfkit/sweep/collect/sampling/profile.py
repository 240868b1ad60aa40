"""Divides each region's timed seconds among the stacks that were sampled in it.

Samples give only shares, so a rank's functions add up to the same time as its regions. What the
names show to be file I/O, communication or a wait for OpenMP moves into a child of the region.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from perfkit.store.records import Samples
from perfkit.store.schema import NOT_SAMPLED, OPENMP_WAIT, Activity
from perfkit.store.schema import WAITING as WAITING_REGION
from perfkit.sweep.collect.branches import Branch, Branches
from perfkit.sweep.collect.sampling.callbacks import Row, with_callbacks
from perfkit.sweep.collect.sampling.file import (
    BLOCKED,
    IN_FILE,
    IN_MPI,
    IN_MPI_IO,
    SLEEPING,
    WAITING,
)
from perfkit.sweep.collect.sampling.naming import Stack, Stacks, Traits
from perfkit.sweep.collect.sampling.symbols import Function
from perfkit.sweep.collect.tree import RegionTree
from perfkit.sweep.collect.window import Stretch, on_run_clock

_OF_STATE = {
    BLOCKED: Activity.BLOCKED,
    SLEEPING: Activity.SLEEPING,
    WAITING: Activity.WAITING,
    IN_FILE: Activity.IO,
    IN_MPI: Activity.COMMUNICATION,
    IN_MPI_IO: Activity.IO,
}
_IDLE = (Activity.BLOCKED, Activity.SLEEPING, Activity.WAITING)


class Key(NamedTuple):
    """One row of the table `stacks`."""

    region: str
    category: str | None
    concurrent: bool
    activity: str
    stack: int


class _Group(NamedTuple):
    branch: Branch | None
    """Whose time it shares; None for a thread beside the main one."""
    region: str
    activity: Activity
    child: tuple[str, str] | None
    """The name and category of the child region that it moves to."""
    stack: int


class Profile:
    """Ranks are added one at a time, so that only their sums stay in memory."""

    def __init__(self, branches: Branches, waits_are_communication: bool = False) -> None:
        self.branches, self.waits_are_communication = branches, waits_are_communication
        self.stacks = Stacks()
        self.keys: dict[Key, int] = {}
        self.ranks: list[tuple[int, Any, Any]] = []
        """A rank, its keys' numbers, and their samples, seconds and CPU seconds."""
        self.is_whole, self.was_displaced = True, False
        self._last_seen = np.empty(0)
        self.not_sampled = self.stacks.number(Stack((Function(NOT_SAMPLED, ""),)))
        # Ranks have much the same stacks in the same regions.
        self._group, self._unseen = cache(self._new_group), cache(self._new_unseen)
        self._number = cache(lambda group: self.keys.setdefault(_key(group), len(self.keys)))

    def add(
        self, rank: int, samples: Samples, tree: RegionTree, window: Sequence[Stretch], seconds: Any
    ) -> dict[int, float]:
        """`seconds` are the tree's self times in the `window`.

        They lose the time that moves to children, which is returned by branch number.
        """
        timed = np.append(seconds * tree.on_main, 0)
        work = np.append(~tree.in_mpi, False) & (timed > 0)
        stacks = self._named(samples)
        if not tree.process.head.get("emulated"):
            self._note_seen(stacks, on_run_clock(samples.entries["last_seen"] / 1e9, window))
        rows, amounts = _rows(samples, stacks, tree, beside_only=False)
        rows, amounts = with_callbacks(rows, amounts, timed[work].sum(), self.stacks)
        groups, amounts = self._grouped(rows, amounts)
        if self.waits_are_communication:
            groups, amounts = _with_waits_for_processes(groups, amounts)
        places = tree.places(group.branch for group in groups)
        weights = np.bincount(places, amounts[:, 1], len(timed))

        # Time in a script around the process, or before its first sample, belongs to no stack.
        seen, whole = weights[work].sum(), timed[work].sum()
        covered = 1 if tree.process.head.get("emulated") or seen > whole - 0.01 else seen / whole
        shared = timed * np.where(work, covered, 1) * (weights > 0)
        scales = (shared / np.where(weights > 0, weights, 1))[places]
        amounts[:, 1:] *= np.where([not group.branch for group in groups], 1, scales)[:, None]

        moved: dict[int, float] = defaultdict(float)
        for group, at, taken in zip(groups, places.tolist(), amounts[:, 1].tolist(), strict=True):
            if group.branch and group.child and taken:
                moved[self.branches.child(group.branch, *group.child, True).number] += taken
                seconds[at] = max(0, seconds[at] - taken)

        (rest,) = np.nonzero(timed - shared > 1e-9)
        groups += map(self._unseen, tree.numbers[rest].tolist())
        self._keep(rank, groups, np.vstack([amounts, (timed - shared)[rest, None] * (0, 1, 0)]))
        return moved

    def add_helper(self, rank: int, samples: Samples, tree: RegionTree) -> None:
        """Another process of the rank counts as a thread beside its main one."""
        rows, amounts = _rows(samples, self._named(samples), tree, beside_only=True)
        self._keep(rank, *self._grouped(rows, amounts))

    def last_seen(self) -> Any:
        """For each stack, when any rank last had it; NaN where that is not known."""
        unknown = len(self.stacks.stacks) - len(self._last_seen)
        return np.append(self._last_seen, np.full(unknown, np.nan))

    def _note_seen(self, stacks: Any, times: Any) -> None:
        self._last_seen = self.last_seen()
        np.fmax.at(self._last_seen, stacks, times)

    def _keep(self, rank: int, groups: Sequence[_Group], amounts: Any) -> None:
        kept = amounts[:, 1] > 1e-9
        numbers = list(map(self._number, compress(groups, kept.tolist())))
        self.ranks.append((rank, np.array(numbers, np.int32), amounts[kept]))

    def _named(self, samples: Samples) -> Any:
        """The number of each entry's stack."""
        self.is_whole &= samples.whole_stacks
        self.was_displaced |= samples.was_displaced
        return np.array(self.stacks.of_entries(samples), int)

    def _grouped(self, rows: Sequence[Row], amounts: Any) -> tuple[list[_Group], Any]:
        traits = self.stacks.traits
        has_openmp = any(beside and traits[stack].of_openmp_team for _, _, beside, stack in rows)
        groups = [self._group(row, has_openmp) for row in rows]
        amounts[[not g.branch and g.activity in _IDLE for g in groups]] = 0
        return _with_awaited_collectives(groups, amounts, traits)

    def _new_group(self, row: Row, has_openmp: bool) -> _Group:
        branch, state, beside, stack = row
        traits, child = self.stacks.traits[stack], None
        running = Activity.PYTHON if traits.interpreted else Activity.NATIVE
        activity = _OF_STATE.get(state, running)
        if state >= IN_MPI:  # another thread's calls are the rank's, unless they may overlap
            in_mpi = self.branches.mpi(branch, state == IN_MPI_IO)
            return _Group(None if branch.thread else in_mpi, in_mpi.label, activity, None, stack)
        on_main = not (beside or branch.thread)
        if traits.communicator or (traits.awaits_collective and on_main and activity in _IDLE):
            activity = Activity.COMMUNICATION
            child = (traits.communicator or "c10d", "communication")
        elif state == IN_FILE or traits.in_file_call:
            activity, child = Activity.IO, ("POSIX-IO", "io")
        elif traits.in_pool_wait or (state == BLOCKED and has_openmp):  # asleep, with no libc call
            activity, child = Activity.OPENMP, (OPENMP_WAIT, "overhead")
        if not on_main:
            return _Group(None, branch.label, activity, None, stack)
        is_settled = branch.category in ("io", "communication") or (
            branch.automatic and branch.category == "overhead"
        )
        return _Group(branch, branch.path, activity, None if is_settled else child, stack)

    def _new_unseen(self, number: int) -> _Group:
        branch = self.branches[number]
        is_known = branch.category == "communication"
        activity = Activity.COMMUNICATION if is_known else Activity.UNKNOWN
        return _Group(branch, branch.path, activity, None, self.not_sampled)


def _rows(
    samples: Samples, stacks: Any, tree: RegionTree, *, beside_only: bool
) -> tuple[list[Row], Any]:
    entries = samples.entries
    regions, region = np.unique(entries["region"] * (not beside_only), return_inverse=True)
    beside = entries["beside"] | beside_only
    code = ((stacks * len(regions) + region) * 8 + entries["state"]) * 2 + beside
    _, first, inverse = np.unique(code, return_index=True, return_inverse=True)
    amounts = np.column_stack([np.bincount(inverse, a, len(first)) for a in samples.amounts.T])
    columns = (column[first].tolist() for column in (entries["state"], beside, stacks))
    branches = map(tree.branch, regions[region[first]].tolist())
    return list(zip(branches, *columns, strict=True)), amounts.astype(float)


def _with_awaited_collectives(
    groups: list[_Group], amounts: Any, traits: Sequence[Traits]
) -> tuple[list[_Group], Any]:
    """A main thread that waits while others are in gloo or NCCL is waiting for that."""
    libraries = [traits[group.stack].communicator for group in groups]
    working = [at for at, group in enumerate(groups) if libraries[at] and not group.branch]
    if not working or any(
        g.branch and g.activity == Activity.COMMUNICATION and g.child for g in groups
    ):
        return groups, amounts
    waits = [
        at
        for at, g in enumerate(groups)
        if g.branch and g.activity in (Activity.WAITING, Activity.BLOCKED)
    ]
    share = min(1, amounts[working, 1].sum() / amounts[waits, 1].sum()) if waits else 0
    changed: Any = {
        "activity": Activity.COMMUNICATION,
        "child": (libraries[working[0]], "communication"),
    }
    taken = amounts[waits] * share
    amounts[waits] -= taken
    return [*groups, *(groups[at]._replace(**changed) for at in waits)], np.vstack([amounts, taken])


def _with_waits_for_processes(groups: list[_Group], amounts: Any) -> tuple[list[_Group], Any]:
    """A main thread that waits while no other thread works is waiting for another process."""
    waits = [
        at
        for at, g in enumerate(groups)
        if g.branch and g.activity == Activity.WAITING and not g.branch.automatic
    ]
    beside = [not g.branch and g.activity != Activity.COMMUNICATION for g in groups]
    waited = amounts[waits, 1].sum()
    taken = amounts[waits] * (max(0, 1 - amounts[beside, 1].sum() / waited) if waited else 0)
    amounts[waits] -= taken
    changed: Any = {"activity": Activity.COMMUNICATION, "child": (WAITING_REGION, "communication")}
    return [*groups, *(groups[at]._replace(**changed) for at in waits)], np.vstack([amounts, taken])


def _key(group: _Group) -> Key:
    region, category = group.region, group.branch.category if group.branch else None
    if group.child:
        region, category = f"{region}/{group.child[0]}".lstrip("/"), group.child[1]
    return Key(region, category, not group.branch, group.activity.value, group.stack)

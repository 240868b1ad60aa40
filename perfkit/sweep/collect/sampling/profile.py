"""Divides each region's timed seconds among the stacks that were sampled in it.

Samples give only shares, so a rank's functions add up to the same time as its regions. What the
names show to be file I/O, communication or a wait for OpenMP moves into a child of the region.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perfkit.store.records import Samples
from perfkit.store.schema import NOT_SAMPLED, Activity
from perfkit.store.schema import WAITING as WAITING_REGION
from perfkit.sweep.collect.sampling.naming import Stack, Stacks, Traits
from perfkit.sweep.collect.sampling.symbols import Function
from perfkit.sweep.collect.tree import Branch, RegionTree, Times

RUNNING, BLOCKED, SLEEPING, WAITING, IN_FILE, IN_MPI, IN_MPI_IO = range(7)  # as in stacks.h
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

    def __init__(self, waits_are_communication: bool = False) -> None:
        self.stacks, self.waits_are_communication = Stacks(), waits_are_communication
        self.keys: dict[Key, int] = {}
        self.ranks: list[tuple[int, Any, Any]] = []
        """A rank, its keys' numbers, and their samples, seconds and CPU seconds."""
        self.is_whole, self.was_displaced = True, False
        self.not_sampled = self.stacks.number(Stack((Function(NOT_SAMPLED, ""),)))

    def add(self, rank: int, samples: Samples, tree: RegionTree, parts: Sequence[Times]) -> None:
        """`parts` are the process's times in the window, which gain the sampled children."""
        groups, amounts = self._grouped(samples, tree, beside_only=False)
        if self.waits_are_communication:
            groups, amounts = _with_waits_for_processes(groups, amounts)
        timed: dict[Branch, float] = defaultdict(float)
        for branch, seconds in (item for part in parts for item in part.seconds.items()):
            timed[branch] += 0 if branch.thread else seconds
        weights: dict[Branch | None, float] = defaultdict(float)
        for group, weight in zip(groups, amounts[:, 1].tolist(), strict=True):
            weights[group.branch] += weight

        # Time in a script around the process, or before its first sample, belongs to no stack.
        in_mpi = set(tree.mpi_branches.values())
        work = [branch for branch in timed if branch not in in_mpi]
        seen, whole = (sum(of.get(branch, 0) for branch in work) for of in (weights, timed))
        covered = 1 if tree.process.head.get("emulated") or seen > whole - 0.01 else seen / whole
        shared = {b: timed[b] * (1 if b in in_mpi else covered) for b in timed if weights.get(b)}
        scales = [shared.get(g.branch, 0) / weights[g.branch] if g.branch else 1 for g in groups]
        amounts[:, 1:] *= np.reshape(scales, (-1, 1))

        moved: dict[tuple[Branch, tuple[str, str]], float] = defaultdict(float)
        for group, seconds in zip(groups, amounts[:, 1].tolist(), strict=True):
            if group.branch and group.child and seconds:
                moved[group.branch, group.child] += seconds / timed[group.branch]
        for part in parts:
            before = dict(part.seconds)
            for (branch, child), share in moved.items():
                if taken := share * before.get(branch, 0):
                    part.seconds[tree.sampled_branch(branch, *child)] = taken
                    part.seconds[branch] = max(0, part.seconds[branch] - taken)

        rest = [(b, seconds - shared.get(b, 0)) for b, seconds in timed.items() if seconds]
        for branch, _ in rest:
            activity = (
                Activity.COMMUNICATION if branch.category == "communication" else Activity.UNKNOWN
            )
            groups.append(_Group(branch, branch.path, activity, None, self.not_sampled))
        unseen = np.reshape([(0, seconds, 0) for _, seconds in rest], (-1, 3))
        self._keep(rank, groups, np.vstack([amounts, unseen]))

    def add_helper(self, rank: int, samples: Samples, tree: RegionTree) -> None:
        """Another process of the rank counts as a thread beside its main one."""
        self._keep(rank, *self._grouped(samples, tree, beside_only=True))

    def _keep(self, rank: int, groups: Sequence[_Group], amounts: Any) -> None:
        kept = np.flatnonzero(amounts[:, 1] > 1e-9)
        numbers = [self.keys.setdefault(_key(groups[at]), len(self.keys)) for at in kept.tolist()]
        self.ranks.append((rank, np.array(numbers, np.int32), amounts[kept]))

    def _grouped(
        self, samples: Samples, tree: RegionTree, *, beside_only: bool
    ) -> tuple[list[_Group], Any]:
        self.is_whole &= samples.whole_stacks
        self.was_displaced |= samples.was_displaced
        entries, stacks = samples.entries, np.array(self.stacks.of_entries(samples), int)
        regions, region = np.unique(entries["region"] * (not beside_only), return_inverse=True)
        beside = entries["beside"] | beside_only
        code = ((stacks * len(regions) + region) * 8 + entries["state"]) * 2 + beside
        _, first, inverse = np.unique(code, return_index=True, return_inverse=True)
        amounts = np.column_stack([np.bincount(inverse, a, len(first)) for a in samples.amounts.T])
        columns = (regions[region], entries["state"], beside, stacks)
        rows = list(zip(*(column[first].tolist() for column in columns), strict=True))

        traits = self.stacks.traits
        has_openmp = any(is_beside and traits[stack].uses_openmp for *_, is_beside, stack in rows)
        groups = [_group(tree, row, traits[row[3]], has_openmp) for row in rows]
        amounts[[not g.branch and g.activity in _IDLE for g in groups]] = 0
        return _with_awaited_collectives(groups, amounts.astype(float), traits)


def _group(tree: RegionTree, row: Sequence[int], traits: Traits, has_openmp: bool) -> _Group:
    region, state, beside, stack = row
    branch, child = tree.branch(region), None
    activity = _OF_STATE.get(state) or (Activity.PYTHON if traits.interpreted else Activity.NATIVE)
    if state >= IN_MPI:
        in_mpi = tree.mpi_branches.get((branch, state == IN_MPI_IO))
        if in_mpi and branch.thread:
            return _Group(None, in_mpi.label, activity, None, stack)
        if in_mpi:  # another thread's calls are the rank's, unless they may overlap the main one's
            return _Group(in_mpi, in_mpi.path, activity, None, stack)
        return _Group(None, branch.label, Activity.WAITING, None, stack)
    if traits.communicator or (traits.awaits_collective and activity in _IDLE):
        activity, child = Activity.COMMUNICATION, (traits.communicator or "c10d", "communication")
    elif state == IN_FILE or traits.in_file_call:
        activity, child = Activity.IO, ("POSIX-IO", "io")
    elif traits.in_pool_wait or (state == BLOCKED and has_openmp):  # it sleeps with no libc call
        activity, child = Activity.OPENMP, ("OpenMP wait", "overhead")
    if beside or branch.thread:
        return _Group(None, branch.label, activity, None, stack)
    is_settled = branch.category in ("io", "communication") or (
        branch.automatic and branch.category == "overhead"
    )
    return _Group(branch, branch.path, activity, None if is_settled else child, stack)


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

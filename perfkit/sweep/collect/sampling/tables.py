"""A run's profile as the tables `samples`, `stacks` and `functions`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from perfkit.store.regions import lineage
from perfkit.store.schema import UNMARKED, Activity
from perfkit.sweep.collect.columns import texts
from perfkit.sweep.collect.sampling.naming import shared_callers
from perfkit.sweep.collect.sampling.profile import Key, Profile
from perfkit.sweep.collect.sampling.symbols import Function

_NOT_USEFUL = (Activity.COMMUNICATION, Activity.OPENMP, Activity.WAITING)


class ProfileTables:
    def __init__(self, profile: Profile, ranks: int, unmarked: str) -> None:
        self.ranks, self.unmarked = ranks, unmarked
        self.keys: list[Key] = list(profile.keys)
        self.stacks = _with_callers_of_unseen(profile)
        self.last_seen = profile.last_seen()[[key.stack for key in self.keys]]
        numbers, keys, amounts = zip(*profile.ranks, strict=True)
        places = np.repeat(numbers, list(map(len, keys))), np.concatenate(keys)
        shape = ranks, len(self.keys)
        self.samples, self.seconds, self.cpu = (
            csr_array((column, places), shape) for column in np.concatenate(amounts).T
        )

    def thread_seconds(self) -> Any:
        """For each rank, the time of all its threads that was not spent waiting for others."""
        return self.seconds @ np.array(
            [key.activity not in _NOT_USEFUL for key in self.keys], float
        )

    def columns(self, slowest: Mapping[str, int]) -> dict[str, dict[str, Any]]:
        """`slowest` is the slowest rank of each region."""
        return {
            "samples": self._samples(),
            "stacks": self._stacks(slowest),
            "functions": self._functions(),
        }

    def _samples(self) -> dict[str, Any]:
        rows = self.seconds.tocoo()
        return {
            "rank": rows.row,
            "stack": rows.col,
            "function": texts((stack[-1].name for stack in self.stacks), rows.col),
            "library": texts((stack[-1].library for stack in self.stacks), rows.col),
            "samples": self.samples.data.round().astype(int),
            "seconds": rows.data,
            "cpu_seconds": self.cpu.data,
        }

    def _stacks(self, slowest: Mapping[str, int]) -> dict[str, Any]:
        regions = [key.region or UNMARKED for key in self.keys]
        numbers, on = np.arange(len(regions)), np.array([slowest.get(r, 0) for r in regions], int)
        return {
            "stack": numbers,
            "region": regions,
            "category": [None if k.concurrent else k.category or self.unmarked for k in self.keys],
            "concurrent": [key.concurrent for key in self.keys],
            "activity": [key.activity for key in self.keys],
            "functions": [[function.name for function in stack] for stack in self.stacks],
            "libraries": [[function.library for function in stack] for stack in self.stacks],
            "samples": self.samples.sum(axis=0).round().astype(int),
            "seconds": self.seconds.sum(axis=0) / self.ranks,
            "cpu_seconds": self.cpu.sum(axis=0) / self.ranks,
            "slowest_seconds": np.ravel(self.seconds[on, numbers]),
            "last_seen": pa.array(self.last_seen, from_pandas=True),
        }

    def _functions(self) -> dict[str, Any]:
        known: dict[tuple[str, str], tuple[int, Function]] = {}
        members = [
            list(
                dict.fromkeys(known.setdefault(f[:2], (len(known), f))[0] for f in reversed(stack))
            )
            for stack in self.stacks
        ]
        rows, shape = np.arange(len(members)), (len(members), len(known))
        inside = np.repeat(rows, list(map(len, members))), np.concatenate(members)
        holds = csr_array((np.ones(len(inside[0])), inside), shape)
        ends = csr_array((np.ones(len(rows)), (rows, [own[0] for own in members])), shape)

        # A function's slowest rank is judged on the main thread, if it ever runs there.
        on_main = np.array([not key.concurrent for key in self.keys], float)
        main, beside = (self.seconds @ holds.multiply(w[:, None]) for w in (on_main, 1 - on_main))
        most, most_beside = (np.ravel(totals.max(axis=0).toarray()) for totals in (main, beside))
        mean = self.seconds.sum(axis=0) / self.ranks
        names = zip(*(function for _, function in known.values()), strict=True)
        return {
            **dict(zip(("function", "library", "file", "line"), names, strict=True)),
            "samples": (self.samples.sum(axis=0) @ holds).round().astype(int),
            "self_mean": mean @ ends,
            "total_mean": mean @ holds,
            "total_max": np.where(most > 0, most, most_beside),
        }


def _with_callers_of_unseen(profile: Profile) -> list[tuple[Function, ...]]:
    """Each key's functions. Many brief regions have no sample, and are missed by their callers.

    So their time goes under what all samples share in the nearest region around them that has any.
    """
    stacks = [profile.stacks.stacks[key.stack].functions for key in profile.keys]
    shared: dict[str, tuple[Function, ...]] = {}
    for key, stack in zip(profile.keys, stacks, strict=True):
        if key.stack != profile.not_sampled and not key.concurrent:
            for region in lineage(key.region):
                known = shared.setdefault(region, stack)
                if stack[: len(known)] != known:
                    shared[region] = shared_callers([known, stack])
    for at, key in enumerate(profile.keys):
        if key.stack == profile.not_sampled:
            stacks[at] = (
                next((shared[r] for r in lineage(key.region) if r in shared), ()) + stacks[at]
            )
    return stacks

"""Python code that a library runs for the main thread on a thread of its own, as JAX does.

The regions that it opens are on the main timeline (see record/recorder.py), so its samples must be.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np

from perfkit.sweep.collect.branches import Branch
from perfkit.sweep.collect.sampling.file import BLOCKED, IN_MPI, WAITING
from perfkit.sweep.collect.sampling.naming import Stacks, shared_callers
from perfkit.sweep.collect.sampling.symbols import Function

MINOR = 0.1  # of the costliest caller's seconds

Row = tuple[Branch, int, int, int]
"""Samples' region, their state, whether they are of another thread than the main, their stack."""


def with_callbacks(
    rows: list[Row], amounts: Any, timed: float, stacks: Stacks
) -> tuple[list[Row], Any]:
    """Callbacks fill what the main thread's own work leaves of its `timed` seconds outside MPI.

    They take the place of its waits, and are shared among the functions that were waiting.
    """
    is_callback = [
        beside and not branch.thread and stacks.stacks[stack].in_python
        for branch, _, beside, stack in rows
    ]
    if not any(is_callback):
        return rows, amounts
    branches, state, beside, stack = zip(*rows, strict=True)
    on_main, in_mpi = np.equal(beside, 0), np.greater_equal(state, IN_MPI)
    is_wait = np.equal(state, BLOCKED) | np.equal(state, WAITING)
    working, seconds = np.array(is_callback, bool) & ~is_wait, amounts[:, 1]
    own, offered = (seconds[rows & ~is_wait & ~in_mpi].sum() for rows in (on_main, working))
    share = np.clip((timed - own) / offered, 0, 1) if offered else 0
    taken = amounts * (working * np.where(in_mpi, 1, share))[:, None]

    waits, amounts = on_main & is_wait, amounts - taken
    waited, called = seconds[waits].sum(), taken[:, 1].sum()
    if waited > called / 2:
        callers = _main_callers(stacks, compress(zip(stack, seconds, strict=True), waits))
    else:  # an emulated rank's waits are not seen
        usual = _main_callers(stacks, compress(zip(stack, seconds, strict=True), on_main))
        callers = {shared_callers(usual): 1}
    amounts[waits] *= max(0, 1 - called / waited) if waited else 0
    moved = taken[:, 1].nonzero()[0].tolist()
    for frames in callers:
        rows = rows + [
            (branches[at], state[at], 0, stacks.under(frames, stack[at])) for at in moved
        ]
    return rows, np.vstack([amounts, *(taken[moved] * share for share in callers.values())])


def _main_callers(
    stacks: Stacks, samples: Iterable[tuple[int, float]]
) -> dict[tuple[Function, ...], float]:
    """The Python part of the stacks that hold most of the seconds, with the share of each."""
    sums = defaultdict[tuple[Function, ...], float](float)
    for number, seconds in samples:
        functions, _, native = stacks.stacks[number]
        sums[functions[: len(functions) - native]] += seconds
    least = MINOR * max(sums.values(), default=0)
    kept = {frames: seconds for frames, seconds in sums.items() if seconds > least}
    return {frames: seconds / sum(kept.values()) for frames, seconds in kept.items()}

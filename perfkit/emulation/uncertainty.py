"""The 90% interval of an emulated time. docs/emulation.md says where its numbers come from."""

from math import exp, log
from typing import Any

import numpy as np

WORK_ERROR = 0.06
"""Of work, in log time, where folding costs nothing."""
FOLDING_ERROR = 0.2
"""The further error, as a share of the log of the slowdown that was taken out."""
WORST_FOLDING = 2.6
SENSITIVITY = 8
"""A smaller share of the problem may be slowed by this power of the slowdown that was measured."""
TRANSFER_ERROR = 2
"""Moving data may take this many times more or less than the machine's description says."""


def folding_range(measured: float | None, removed: float, weak: bool) -> tuple[float, float]:
    """What the work may still have to be multiplied by, at least and at most.

    `measured` is the slowdown of the folded copies, or None if they could not be run.
    """
    error = exp(WORK_ERROR + FOLDING_ERROR * log(removed))
    if measured is None:
        return 1 / WORST_FOLDING, error
    if weak:
        return 1 / error, error
    return min(1, removed / min(measured**SENSITIVITY, WORST_FOLDING)) / error, removed * error


def cpu_share(events: Any) -> float:
    """Of a trace's work, the part that is not sleep or I/O."""
    work, blocked = (np.nansum(np.asarray(events[name])) for name in ("work", "blocked"))
    return float(1 - blocked / max(work, 1e-9))


def interval(work_share: float, cpu_share: float, work: tuple[float, float]) -> tuple[float, float]:
    """As multiples of a time, of which `work_share` would be left on an ideal network.

    `cpu_share` of that is CPU time, which may have to be multiplied by anything in `work`.
    """
    transfer, least = max(0, 1 - work_share), exp(WORK_ERROR / 3)  # even sleep is not exact
    low, high = ((1 - transfer) * (1 + cpu_share * (factor - 1)) for factor in work)
    low, high = low + transfer / TRANSFER_ERROR, high + transfer * TRANSFER_ERROR
    return min(low, 1 / least), max(high, least)

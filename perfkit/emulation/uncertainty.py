"""The 90% interval of an emulated time. docs/emulation.md says where its numbers come from."""

from math import exp, log
from typing import Any

import numpy as np

WORK_ERROR = 0.06
"""Of work, in log time, where folding costs nothing."""
FOLDING_ERROR, MOST_ERROR = 0.5, 0.2
"""The further error, as a share of the log of the slowdown that was taken out, and their limit."""
COLD_SECONDS = 5e-6
"""What work may lose each time that a rank gets its core back, however little data it has."""
WORST_FOLDING = 2.6
SENSITIVITY = 8
"""A smaller share of the problem may be slowed by this power of the slowdown that was measured."""
TRANSFER_ERROR = 2
"""Moving data may take this many times more or less than the machine's description says."""


def folding_range(
    measured: float | None, removed: float, weak: bool, cold: float = 0
) -> tuple[float, float]:
    """What the work may still have to be multiplied by, at least and at most.

    `measured` is the slowdown of the folded copies, or None if they could not be run.
    `cold` comes from `cold_share`.
    """
    error = exp(min(WORK_ERROR + FOLDING_ERROR * log(removed), MOST_ERROR))
    if measured is None:
        return 1 / WORST_FOLDING, error
    if weak:
        return 1 / error, error
    worst = min(measured**SENSITIVITY / (1 - cold), WORST_FOLDING)
    return min(1, removed / worst) / error, removed * error


def cold_share(events: Any) -> float:
    """Of a trace's work, the most that is the cost of starting each burst on a cold core."""
    work = np.nan_to_num(np.asarray(events["work"]))
    return float(
        np.minimum(work * (1 - 1 / WORST_FOLDING), COLD_SECONDS).sum() / (work.sum() + 1e-9)
    )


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

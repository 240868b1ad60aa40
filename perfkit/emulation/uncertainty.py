"""The 90% interval of an emulated time. Its numbers come from benchmarks/emulation.py."""

from math import exp
from typing import Any

import numpy as np

WORK_ERROR = 0.06
"""Of work, in log time, that had a core to itself."""
OWN_CORES = exp(-WORK_ERROR), exp(WORK_ERROR)
FOLDING_ERROR = 0.14
"""The same for work that was corrected for sharing one, which compares three timings."""
WORST_FOLDING = 4
"""The most that sharing a core has been seen to slow work."""
UNCALIBRATED = 1 / WORST_FOLDING, exp(FOLDING_ERROR)
COLD_NS = 5000
"""What a burst of work may lose for starting on a cold core, even if the copies showed nothing."""
SENSITIVITY = 3
TRANSFER_ERROR = 2
"""Moving data may take this many times more or less than the machine's description says."""


def worst_slowdown(copies: Any, grown: Any, burst_ns: Any) -> Any:
    """The most that sharing cores may have slowed the work of a strong series.

    On real nodes each rank's data may fit a cache that the whole problem does not, which no run
    here can show. Two signs tell that caches matter to the work: the `copies` were slower, or the
    ranks' total work has shrunk, and not `grown`. The gain may be a power of the clearer sign.
    """
    sign = np.fmax(np.fmax(copies, 1 / grown), 1)
    warm = np.fmax(1 - COLD_NS / burst_ns, 1 / WORST_FOLDING)
    return np.minimum(sign**SENSITIVITY / warm, WORST_FOLDING)


def corrected_range(least: float = 1, most: float = 1) -> tuple[float, float]:
    """What corrected work may still have to be multiplied by, if the correction is this unsure."""
    return least / exp(FOLDING_ERROR), most * exp(FOLDING_ERROR)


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

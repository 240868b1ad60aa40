"""How much of each long MPI call was a wait for another rank's startup.

A rank's *delay* is how far it is behind where it would be had no rank spent time on startup.
Its own startup adds to it. When calls end together, the ranks in them leave with the delay of the
meeting itself, and the part of a wait that raised a rank's delay was a wait for startup.
"""

import numpy as np
from numpy.typing import NDArray

TOGETHER = 1e-3  # seconds; calls are recorded from this length up, so a rank has one in a meeting

Floats = NDArray[np.float64]


def startup_waits(ready: Floats, startups: Floats, calls: Floats) -> Floats:
    """Seconds of each call that count as startup. All times are on one clock.

    `ready` is when each rank's timed part began. `startups` has a row (rank, end, seconds) for each
    later stretch of startup, and `calls` a row (rank, start, end) for each long call outside them.
    """
    delay = ready - ready.min()
    startups = startups[np.argsort(startups[:, 1])]
    order = np.argsort(calls[:, 2])
    ranks, starts, ends = calls[order, 0].astype(int), calls[order, 1], calls[order, 2]
    waits = np.zeros(len(calls))
    first = applied = 0
    while first < len(calls):
        meeting = slice(first, first := int(np.searchsorted(ends, ends[first] + TOGETHER)))
        new = startups[
            applied : (applied := int(np.searchsorted(startups[:, 1], ends[first - 1], "right")))
        ]
        np.add.at(delay, new[:, 0].astype(int), new[:, 2])
        if np.ptp(delay) < TOGETHER / 4:
            continue

        waiting = ranks[meeting]
        absent = np.ones(len(delay), bool)
        absent[waiting] = False
        # A rank with no long call arrived last; of several, assume the most delayed.
        last_arrival = ends[meeting].min() if absent.any() else starts[meeting].max()
        undelayed = (starts[meeting] - delay[waiting]).max()
        if absent.any():
            undelayed = max(undelayed, last_arrival - delay[absent].max())
        common = last_arrival - undelayed
        waits[order[meeting]] = np.clip(common - delay[waiting], 0, ends[meeting] - starts[meeting])
        delay[waiting] = common
        np.minimum(delay, common, out=delay, where=absent & (absent.sum() == 1))
    return waits

"""How far a study's last sweep has come, and whether it is still going."""

import fcntl
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from perfkit.store.layout import Layout
from perfkit.store.schema import Run


class Liveness(NamedTuple):
    """Whether a sweep is at work, and its Slurm jobs that are not stored yet."""

    alive: bool
    queued: int
    running: int
    ended: int


class SweepState(NamedTuple):
    status: str
    """`running`, `finished`, `failed` if it tried every run but some failed, or `stopped`."""
    planned: int
    done: int
    failed: int
    activity: Liveness
    seconds_left: float | None
    """At the pace so far."""


def activity(layout: Layout) -> Liveness:
    """A job is judged by its files, so Slurm is never asked."""
    jobs = Counter(
        "ended"
        if job.with_name("outcome.json").exists()
        else "running"
        if job.with_name("slurm.log").exists()
        else "queued"
        for job in layout.scratch(0).parent.glob("*/job.json")
    )
    return Liveness(_is_locked(layout), jobs["queued"], jobs["running"], jobs["ended"])


def _is_locked(layout: Layout) -> bool:
    try:
        with layout.alive.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def sweep_state(sweep: Mapping[str, Any], runs: Sequence[Run], now: Liveness) -> SweepState | None:
    """`now` is from before the study was read, or a sweep that just ended would look stopped."""
    if "progress" not in sweep:
        return None
    planned, began = sweep["progress"]["planned"], sweep["progress"]["began"]
    own = [run for run in runs if run.run >= sweep["progress"]["first_run"]]
    failed = sum(run.status == "failed" for run in own)
    done = sum(run.status != "failed" for run in runs)
    to_go, left = planned - done - failed, None
    if sweep.get("finished"):
        status = "finished"
    else:
        status = "running" if now.alive else "stopped" if to_go > 0 else "failed"
    ends = [run.started + run.wall_seconds for run in own if run.started and run.wall_seconds]
    if status == "running" and ends and max(ends) > began:
        left = max(ends) + (max(ends) - began) / len(own) * to_go - time.time()
    return SweepState(status, planned, done, failed, now, left if left and left > 0 else None)

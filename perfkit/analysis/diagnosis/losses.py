"""Where a point loses time, against perfect scaling from its baseline."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from perfkit.analysis.trace.matching import POLLS
from perfkit.analysis.units import number, short_path

# What counts as many small messages: a rank's calls, their mean size and their mean time.
MANY_CALLS, SMALL_BYTES, BRIEF_SECONDS = 1000, 1024, 100e-6
RECEIVING = (
    "MPI_Recv",
    "MPI_Mrecv",
    "MPI_Probe",
    "MPI_Mprobe",
    "MPI_Sendrecv",
    "MPI_Wait",
    *POLLS,
)


@dataclass(frozen=True)
class Loss:
    kind: str
    region: str
    seconds: float
    """What the run would gain if the loss were removed."""
    detail: str
    rank: int | None = None
    """The rank that others wait for."""


@dataclass(frozen=True)
class Evidence:
    """What is known of one point. Tables hold means over its runs."""

    point: Any
    """Its row of `scaling`, joined with its row of `pop_metrics` where it has one."""
    regions: pd.DataFrame
    baseline_regions: pd.DataFrame
    mpi: pd.DataFrame
    """Calls, bytes and seconds by region and function, as a mean over ranks."""
    waits: pd.DataFrame
    """Seconds by region, function, late rank and late region, as a mean over ranks."""


def losses(evidence: Evidence) -> list[Loss]:
    """Largest first."""
    regions = evidence.regions.set_index("region")
    is_mpi = regions.index.str.contains(r"(?:^|/)MPI$")
    work = regions[(regions["category"] != "startup") & ~is_mpi]
    uneven = list(_uneven_work(evidence, work))
    found = [
        *uneven,
        *_communication(evidence, sum(loss.seconds for loss in uneven)),
        *_unscaled_work(evidence, work[work["category"] != "overhead"]),
        *_overhead(evidence, work),
    ]
    return sorted((loss for loss in found if loss.seconds > 0), key=lambda loss: -loss.seconds)


def _uneven_work(evidence: Evidence, work: pd.DataFrame) -> Iterator[Loss]:
    point = evidence.point
    if point.ranks < 2 or pd.isna(point.useful_mean):
        return
    excess = work["self_max"] - work["self_mean"]
    idle = point.elapsed - point.useful_mean
    if excess.sum() > 1.1 * idle:
        # Ranks are slow in different regions at the same time, so only the net excess costs.
        excess *= (point.useful_max - point.useful_mean) / excess.sum()
    call, of_others = _longest_call(evidence), _of_others(work, point.ranks)
    for path, seconds in excess.nlargest(10).items():
        region: Any = work.loc[str(path)]
        rank = int(region.slowest_rank)
        others = of_others[str(path)]
        detail = (
            f"rank {rank} spends {number(region.self_max)} s there, "
            f"the others {number(round(others, 4))} s"
        )
        kind = "serial section" if others < 0.05 * region.self_max else "load imbalance"
        if call is not None and call.seconds > seconds / 2:
            detail += f", and they wait in {call.function}{_within(call.region)}"
            kind = "late sender" if call.function.startswith(RECEIVING) else kind
        yield Loss(kind, str(path), seconds, detail, rank)


def _communication(evidence: Evidence, uneven: float) -> Iterator[Loss]:
    """MPI time that uneven work does not explain."""
    point, call = evidence.point, _longest_call(evidence)
    if call is None or pd.isna(point.useful_mean):
        if point.communication > 0 and not uneven:  # as from another tool's profile
            regions = evidence.regions[evidence.regions["category"] == "communication"]
            longest = next(iter(regions.nlargest(1, "self_mean")["region"]), "")
            detail = f"each rank spends {number(point.communication)} s in MPI, waiting included"
            yield Loss("communication", longest, point.communication, detail)
        return
    seconds = min(point.elapsed - point.useful_mean - uneven, point.communication)
    if seconds <= 0:
        return
    size, each = call.bytes / call.calls, call.seconds / call.calls
    traffic = f"{number(call.calls)} calls of {call.function} per rank"
    traffic += f", of {number(size)} bytes each," if size else ""
    traffic += f" take {number(call.seconds)} s"
    traffic += ", and other calls the rest" if call.seconds < 0.8 * seconds else ""
    carrying = evidence.mpi[(evidence.mpi["region"] == call.region) & (evidence.mpi["bytes"] > 0)]
    small = carrying["bytes"].sum() <= SMALL_BYTES * carrying["calls"].sum()
    polls = call.function in POLLS
    if call.calls >= MANY_CALLS and small and each < BRIEF_SECONDS and not polls:
        yield Loss("many small messages", call.region, seconds, traffic)
        return
    waiting = min(seconds, max(0.0, evidence.waits["seconds"].sum() - uneven))
    if waiting:
        wait: Any = evidence.waits.nlargest(1, "seconds").iloc[0]
        kind = "late sender" if wait.function.startswith(RECEIVING) else "waiting in turn"
        detail = (
            f"ranks wait in {wait.function}{_within(wait.region)}, "
            f"longest for rank {wait.late_rank}"
        )
        yield Loss(kind, wait.late_region, waiting, detail, int(wait.late_rank))
    yield Loss("communication", call.region, seconds - waiting, traffic)


def _unscaled_work(evidence: Evidence, work: pd.DataFrame) -> Iterator[Loss]:
    point = evidence.point
    if point.ranks <= point.baseline:
        return
    before = evidence.baseline_regions.set_index("region")["self_mean"].reindex(work.index)
    before = before.fillna(0)
    ideal = before * (point.baseline / point.ranks if point.kind == "strong" else 1)
    now = work["self_mean"]
    excess = now - ideal
    flat = (now > 0.9 * before) & (now < 1.1 * before) & (point.kind == "strong")
    for kind, losing in ("serial section", excess[flat]), ("poorly scaling work", excess[~flat]):
        if losing.sum() > 0:
            path = str(losing.idxmax())
            detail = (
                f"each rank spends {number(now[path])} s there, "
                f"where perfect scaling would take {number(ideal[path])} s"
            )
            if losing[path] < 0.8 * losing.sum():
                yield Loss(kind, path, losing.sum(), f"{detail}, and other regions lose the rest")
            else:
                yield Loss(kind, path, losing[path], detail)


def _overhead(evidence: Evidence, work: pd.DataFrame) -> Iterator[Loss]:
    """What all ranks spend on it. One rank's excess is uneven work."""
    spent = _of_others(work, evidence.point.ranks)[work["category"] == "overhead"]
    if len(spent):
        solving = work["self_mean"][work["category"] == "solve"].sum()
        detail = (
            f"each rank spends {number(spent.sum())} s around {number(solving)} s of numerical work"
        )
        yield Loss("overhead", str(spent.idxmax()), spent.sum(), detail)


def _of_others(work: pd.DataFrame, ranks: int) -> "pd.Series[float]":
    """Each region's mean self time on all ranks but its slowest."""
    if ranks == 1:
        return work["self_mean"]
    others = (work["self_mean"] * ranks - work["self_max"]) / (ranks - 1)
    return others.clip(lower=0).fillna(work["self_mean"])


def _longest_call(evidence: Evidence) -> Any:
    """The function that takes longest in the region with the most MPI time outside startup."""
    regions = evidence.regions[evidence.regions["category"] == "communication"]
    for path in regions.sort_values("self_mean", ascending=False)["region"]:
        calls = evidence.mpi[evidence.mpi["region"] == path.rpartition("/")[0]]
        if len(calls):
            return calls.nlargest(1, "seconds").iloc[0]
    return None


def _within(region: str) -> str:
    return f" in '{short_path(region)}'" if region else ""

"""Where each series' largest point loses time, against ideal scaling from its baseline."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isnan, nan
from typing import Any, NamedTuple

import pandas as pd

from perfkit.analysis.diagnosis.by_function import by_function
from perfkit.analysis.scaling.points import POINT, baseline_points, largest_points
from perfkit.analysis.trace.matching import POLLS
from perfkit.frames import by_series, rows
from perfkit.store.schema import IDLE, OPENMP_WAIT, TRANSPORTS, UNMARKED

# What counts as many small messages: a rank's calls, their mean size and their mean time.
MANY_CALLS, SMALL_BYTES, BRIEF_SECONDS = 1000, 1024, 100e-6
MOST = 0.8
"""A place with less of a loss than this is only the largest of several."""
RECEIVING = {
    *("MPI_Recv", "MPI_Mrecv", "MPI_Probe", "MPI_Mprobe", "MPI_Sendrecv", "MPI_Sendrecv_replace"),
    *("MPI_Wait", "MPI_Waitall", "MPI_Waitany", "MPI_Waitsome", *POLLS),
}
Rows = Sequence[Any]


class _Row(NamedTuple):
    sign: str
    """What shows the loss: `uneven`, `unscaled`, `overhead`, `calls`, `waits`, `mpi` or
    `threads`."""
    kind: str
    region: str
    seconds: float
    """What the run would gain without it."""
    spent: float = nan
    """The time in `region`: on `rank` if there is one, and otherwise a mean over ranks."""
    reference: float = nan
    """What `spent` is set against: the other ranks, ideal scaling, or the numerical work."""
    rank: float = nan
    """The rank that others wait for."""
    spread: bool = False
    """Whether the other columns speak only of the largest of its parts."""
    function: str = ""
    library: str = ""
    call_region: str = ""
    """The MPI call in which the time goes, or in which the other ranks wait."""
    calls: float = nan
    bytes: float = nan
    late_after: Any = None
    late_before: Any = None
    idle: bool = False
    """Whether the other ranks wait outside any MPI call."""
    culprit: str = ""
    culprit_library: str = ""
    """The sampled function that holds the loss; or, for an MPI call, that makes it."""
    under: str = ""
    """The caller through which the loss comes."""
    is_early: bool = False
    """Whether most of the rest of the run comes after it."""
    beside: str = ""
    """A function apart from it that holds most of the other work."""
    callee: str = ""
    callee_library: str = ""
    """A basic library that takes most of its time, and the call into it if there is mainly one."""
    is_rest: bool = False
    """Whether it is what the named functions leave of a loss."""


def losses(
    points: pd.DataFrame,
    regions: pd.DataFrame,
    calls: pd.DataFrame,
    waits: pd.DataFrame,
    stacks: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Each series' losses, largest first, with their `share` of the `elapsed` time.

    `points` is `scaling` joined with `pop_metrics`. `calls` and `waits` are those of the largest.
    An emulated point has only the losses that reach beyond its interval.
    """
    largest, timed = largest_points(points), regions.dropna(subset="self_mean")
    now, before = (by_series(timed.merge(at[POINT])) for at in (largest, baseline_points(points)))
    sampled, sampled_before = (
        by_series(stacks.merge(at[POINT])) if stacks is not None and len(stacks) else {}
        for at in (largest, baseline_points(points))
    )
    calls_of, waits_of, found = by_series(calls), by_series(waits), []
    bases = by_series(baseline_points(points))
    for point in rows(largest[largest["series"].isin(list(now))]):
        name = point.series
        if not before[name] or not (len(now[name]) > 1 or _ran_alone(point) or name in sampled):
            continue
        idle, grown = _idle_threads(point, bases[name][0])
        # The program's own timer is another clock than that of the regions.
        left = elapsed = _recorded(point, now[name]) if point.timer == "program" else point.seconds
        doubt = point.seconds - point.low if point.origin == "emulated" else 0
        own = _of_point(point, now[name], before[name], calls_of[name], waits_of[name])
        own = [*idle, *_less(own, grown)]
        if name in sampled:
            at_point, at_baseline = (
                [s._replace(category="solve") if _is_idle_threads(point, s) else s for s in side]
                for side in (sampled[name], sampled_before.get(name, []))
            )
            own = list(by_function(own, point, at_point, at_baseline, ideal_factor(point)))
        for loss in sorted(own, key=lambda loss: -loss.seconds):
            if (seconds := min(loss.seconds, left)) > max(1e-9 * elapsed, doubt):
                found.append((name, elapsed, seconds / elapsed, *loss._replace(seconds=seconds)))
                left -= seconds
    return pd.DataFrame(found, columns=["series", "elapsed", "share", *_Row._fields])


def _ran_alone(point: Any) -> bool:
    """If so, all of its time is known to be work, even without a region."""
    return bool(point.processes == 1 and point.timer != "imported")


def _recorded(point: Any, regions: Rows) -> float:
    mean: float = sum(region.self_mean for region in regions if region.category != "startup")
    return mean if isnan(point.elapsed) else float(point.elapsed)


def _of_point(point: Any, regions: Rows, before: Rows, calls: Rows, waits: Rows) -> list[_Row]:
    idle = sum(region.self_mean for region in regions if region.region == IDLE)
    regions = [r for r in regions if r.category != "startup" and r.region != IDLE]
    work = [region for region in regions if region.region.rpartition("/")[2] not in TRANSPORTS]
    if point.timer == "imported":  # its communication regions hold their MPI calls themselves
        work = [region for region in work if region.category != "communication"]
    uneven, work = _uneven_beside_files(point, work, calls, waits, idle)
    explained = sum(loss.seconds for loss in uneven)
    return [
        *uneven,
        *_communication(point, regions, calls, waits, explained, idle),
        *_unscaled_work(point, _scaling(point, work), _scaling(point, before)),
        *_overhead(point, [r for r in work if not _is_idle_threads(point, r)]),
    ]


def _has_teams(point: Any) -> bool:
    return bool(point.threads > 1 and not isnan(point.thread_efficiency))


def _is_idle_threads(point: Any, region: Any) -> bool:
    return _has_teams(point) and region.region.rpartition("/")[2] == OPENMP_WAIT


def _scaling(point: Any, regions: Rows) -> dict[str, float]:
    """Mean seconds that should scale. A wait for the team is part of the loop that it ends."""
    seconds: dict[str, float] = defaultdict(float)
    for region in regions:
        if _is_idle_threads(point, region):
            seconds[region.region.rpartition("/")[0] or UNMARKED] += region.self_mean
        elif region.category != "overhead":
            seconds[region.region] += region.self_mean
    return seconds


def _idle_threads(point: Any, base: Any) -> tuple[list[_Row], float]:
    """The loss, and how much of it also shows as work that does not scale.

    Over threads, what the baseline spends off its cores is sleep or I/O, and may scale well.
    """
    if not _has_teams(point):
        return [], 0
    idle, before = (p.useful_mean * (1 - p.thread_efficiency) for p in (point, base))
    grown = 0 if isnan(before) else max(0, idle - ideal_factor(point) * before)
    seconds = grown if base.threads < point.threads else idle
    busy = point.useful_mean - idle
    return [_Row("threads", "idle threads", "", seconds, point.useful_mean, busy)], grown


def _less(losses: list[_Row], idle: float) -> Iterator[_Row]:
    """Without the part of unscaled work that idle threads explain."""
    for loss in losses:
        taken = min(idle, loss.seconds) if loss.sign == "unscaled" else 0
        idle -= taken
        yield loss._replace(seconds=loss.seconds - taken)


def _uneven_beside_files(
    point: Any, work: Rows, calls: Rows, waits: Rows, idle: float
) -> tuple[list[_Row], list[Any]]:
    """Uneven work, and `work` without the part of MPI-IO in which ranks must have waited for it."""
    files = [r for r in work if point.mpi_io > 0 and r.region.rpartition("/")[2] == "MPI-IO"]
    rest = [region for region in work if region not in files]
    uneven = list(_uneven_work(point, rest, calls, waits, idle))
    left = point.communication - sum(loss.seconds for loss in uneven)
    if files and left > 0:  # ranks may have waited that long for one that writes
        slowest = point.useful_mean + left
        writing = point._replace(elapsed=slowest, useful_max=slowest)
        uneven += _uneven_work(writing, files, calls, waits, idle)
    elif files and left < 0:
        share = max(0, 1 + left / point.mpi_io)
        files = [region._replace(self_mean=share * region.self_mean) for region in files]
    return uneven, [*rest, *files]


def _uneven_work(point: Any, work: Rows, calls: Rows, waits: Rows, idle: float) -> Iterator[_Row]:
    if point.processes < 2 or isnan(point.useful_mean):
        return
    uneven = [region for region in work if region.self_max > region.self_mean]
    uneven.sort(key=lambda region: region.self_mean - region.self_max)
    excess, scale = sum(region.self_max - region.self_mean for region in uneven), 1
    if uneven and excess > 1.1 * (point.elapsed - point.useful_mean):
        # Ranks are slow in different regions at the same time, so only the net excess costs.
        scale = (point.useful_max - point.useful_mean) / excess
    for region in uneven[:10]:
        seconds, others = scale * (region.self_max - region.self_mean), _of_others(region, point)
        kind = "serial section" if others < 0.05 * region.self_max else "load imbalance"
        rank = int(region.slowest_rank)
        loss = _Row("uneven", kind, region.region, seconds, region.self_max, others, rank)
        if calls and calls[0].seconds > max(seconds / 2, idle):
            late = kind == "load imbalance" and calls[0].function in RECEIVING
            loss = loss._replace(kind="late sender" if late else kind, **_named(calls[0]))
        elif idle > seconds / 2:
            loss = loss._replace(idle=True)
        if region.region == UNMARKED and not loss.idle:
            loss = loss._replace(**_between_calls(waits, rank))
        yield loss


def _named(call: Any) -> dict[str, Any]:
    return {"function": call.function, "library": call.library, "call_region": call.region}


def _between_calls(waits: Rows, rank: int) -> dict[str, Any]:
    """Where in its unmarked code a rank was, for the most part, while others waited for it."""
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for wait in waits:
        if wait.late_rank == rank and pd.notna(wait.late_before):
            seconds[wait.late_after, wait.late_before] += wait.seconds
    after, before = max(seconds, key=seconds.__getitem__, default=(None, None))
    return {"late_after": after, "late_before": before}


def _communication(
    point: Any, regions: Rows, calls: Rows, waits: Rows, uneven: float, idle: float
) -> Iterator[_Row]:
    """MPI time that uneven work does not explain. Idle time is only ever a sign of such work."""
    in_mpi = point.communication - idle
    if not calls or isnan(point.useful_mean):
        if (rest := in_mpi - max(0, uneven - idle)) > 0:  # without MPI, or from another tool
            own = [(r.self_mean, r.region) for r in regions if r.category == "communication"]
            most, path = max(own, default=(in_mpi, ""))
            yield _Row("mpi", "communication", path, rest, most, spread=most < MOST * in_mpi)
        return
    seconds = min(point.elapsed - point.useful_mean - point.mpi_io - uneven, in_mpi)
    if seconds <= 0:
        return
    uneven = max(0, uneven - idle)  # the part that ranks spend in MPI calls
    call = first = calls[0]
    if uneven / 2 < first.seconds < 2 * uneven:  # so that call is mostly a wait for slow ranks
        rest = first._replace(seconds=max(0, first.seconds - uneven))
        call = max([rest, *calls[1:]], key=lambda call: call.seconds)
    whole = first.seconds if _named(call) == _named(first) else call.seconds
    carrying = [c for c in calls if c.region == call.region and c.bytes > 0]
    small = sum(c.bytes for c in carrying) <= SMALL_BYTES * sum(c.calls for c in carrying)
    brief = whole < BRIEF_SECONDS * call.calls and call.function not in POLLS
    kind = "communication"
    if call.calls >= MANY_CALLS and small and brief:
        kind = "many small messages"
    elif waiting := min(seconds, max(0.0, sum(wait.seconds for wait in waits) - uneven)):
        yield _waiting(max(waits, key=lambda wait: wait.seconds), calls, waiting)
        seconds -= waiting
    facts = {"calls": call.calls, "bytes": call.bytes, "spread": call.seconds < MOST * seconds}
    yield _Row("calls", kind, call.region, seconds, whole, call.seconds, **facts, **_named(call))


def _waiting(wait: Any, calls: Rows, seconds: float) -> _Row:
    return _Row(
        "waits",
        "late sender" if wait.function in RECEIVING else "waiting in turn",
        wait.late_region,
        seconds,
        rank=wait.late_rank,
        function=wait.function,
        library=next((call.library for call in calls if call.function == wait.function), ""),
        call_region=wait.region,
        late_after=wait.late_after,
        late_before=wait.late_before,
    )


def ideal_factor(point: Any) -> float:
    """What ideal scaling leaves of a time at the baseline."""
    return float(point.baseline / point.ranks if point.kind == "strong" else 1)


def _unscaled_work(point: Any, work: dict[str, float], before: dict[str, float]) -> Iterator[_Row]:
    if point.ranks <= point.baseline:
        return
    shrink = ideal_factor(point)
    excesses = defaultdict(list)
    for path, mean in work.items():
        flat = 0.9 * before[path] < mean < 1.1 * before[path]
        kind = "serial section" if flat and point.kind == "strong" else "poorly scaling work"
        excesses[kind].append((mean - shrink * before[path], path, mean))
    for kind, parts in excesses.items():
        total, (most, path, mean) = sum(part[0] for part in parts), max(parts)
        if total > 0:
            # Another tool's timers may overlap, and then add up to more than the run.
            overlap = point.timer == "imported" and total >= point.seconds
            spread = most < MOST * total and not overlap
            seconds = total if spread else most
            yield _Row("unscaled", kind, path, seconds, mean, mean - most, spread=spread)


def _overhead(point: Any, work: Rows) -> Iterator[_Row]:
    """What all ranks spend on it. One rank's excess is uneven work."""
    if spent := [(_of_others(r, point), r.region) for r in work if r.category == "overhead"]:
        total, (most, path) = sum(seconds for seconds, _ in spent), max(spent)
        solving = sum(region.self_mean for region in work if region.category == "solve")
        yield _Row("overhead", "overhead", path, total, most, solving, spread=most < MOST * total)


def _of_others(region: Any, point: Any) -> float:
    """Its mean self time on all ranks but its slowest."""
    if (count := point.processes) == 1 or isnan(region.self_max):
        return float(region.self_mean)
    return float(max(0, (region.self_mean * count - region.self_max) / (count - 1)))

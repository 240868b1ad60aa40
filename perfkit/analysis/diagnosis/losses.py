"""Where a point loses time, against perfect scaling from its baseline."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isnan

from perfkit.analysis.diagnosis.calls import as_typed, less, ranked
from perfkit.analysis.diagnosis.evidence import Evidence, Region
from perfkit.analysis.trace.matching import POLLS
from perfkit.store.schema import UNMARKED
from perfkit.units import amount, number, short_path

# What counts as many small messages: a rank's calls, their mean size and their mean time.
MANY_CALLS, SMALL_BYTES, BRIEF_SECONDS = 1000, 1024, 100e-6
MOST = 0.8
"""A place with less of a loss than this is only the largest of several."""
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
    spread: bool = False
    """Whether `region` and `detail` speak only of the largest of its parts."""


def losses(evidence: Evidence) -> list[Loss]:
    """Largest first."""
    if not evidence.regions:
        return []
    work = [
        region
        for region in evidence.regions
        if region.category != "startup" and region.path.rpartition("/")[2] != "MPI"
    ]
    uneven = list(_uneven_work(evidence, work))
    found = [
        *uneven,
        *_communication(evidence, sum(loss.seconds for loss in uneven)),
        *_unscaled_work(evidence, [region for region in work if region.category != "overhead"]),
        *_overhead(evidence, work),
    ]
    return sorted((loss for loss in found if loss.seconds > 0), key=lambda loss: -loss.seconds)


def place(region: str) -> str:
    """As it follows a word. A trace tells unmarked code by its calls: (between A and B)."""
    if region in ("", UNMARKED):
        return ""
    if region.startswith(("(between MPI_", "(inside MPI_")):
        return f" {region[1:-1]}"
    return f" in '{short_path(region)}'"


def _uneven_work(evidence: Evidence, work: Sequence[Region]) -> Iterator[Loss]:
    point = evidence.point
    if point.ranks < 2 or isnan(point.useful_mean):
        return
    uneven = sorted((r for r in work if r.slowest > r.mean), key=lambda r: r.mean - r.slowest)
    excess, scale = sum(region.slowest - region.mean for region in uneven), 1
    if uneven and excess > 1.1 * (point.elapsed - point.useful_mean):
        # Ranks are slow in different regions at the same time, so only the net excess costs.
        scale = (point.useful_max - point.useful_mean) / excess
    for region in uneven[:10]:
        seconds, rank = scale * (region.slowest - region.mean), int(region.slowest_rank)
        others = _of_others(region, point.ranks)
        kind = "serial section" if others < 0.05 * region.slowest else "load imbalance"
        detail = f"rank {rank} {_spends(region.slowest, region)}"
        if region.path == UNMARKED:
            detail += _between_calls(evidence, rank)
        detail += f", the others {number(round(others, 4))} s"
        for call in evidence.calls[:1]:
            if call.seconds > seconds / 2:
                late = call.function.startswith(RECEIVING)
                whom = ""
                if late and kind == "serial section":
                    whom = " for this late sender"
                elif late:
                    kind, whom = "late sender", " out this load imbalance"
                function = as_typed(call.function, evidence.calls)
                detail += f", and they wait{whom} in {function}{place(call.region)}"
        yield Loss(kind, region.path, seconds, detail, rank)


def _between_calls(evidence: Evidence, rank: int) -> str:
    """Where in its unmarked code a rank was, for the most part, while others waited for it."""
    seconds: dict[str, float] = defaultdict(float)
    for wait in evidence.waits:
        if wait.late_rank == rank and wait.late_region.startswith("(between MPI_"):
            seconds[wait.late_region] += wait.seconds
    return f", mostly{place(max(seconds, key=seconds.__getitem__))}" if seconds else ""


def _communication(evidence: Evidence, uneven: float) -> Iterator[Loss]:
    """MPI time that uneven work does not explain."""
    point = evidence.point
    if not evidence.calls or isnan(point.useful_mean):
        if point.communication > 0 and not uneven:  # as from another tool's profile
            own = [(r.mean, r.path) for r in evidence.regions if r.category == "communication"]
            most, path = max(own, default=(point.communication, ""))
            detail = f"each rank spends {number(point.communication)} s in MPI, waiting included"
            spread = most < MOST * point.communication
            yield Loss("communication", path, point.communication, detail, spread=spread)
        return
    seconds = min(point.elapsed - point.useful_mean - uneven, point.communication)
    if seconds <= 0:
        return
    call = evidence.calls[0]
    if uneven / 2 < call.seconds < 2 * uneven:  # so that call is mostly a wait for slow ranks
        call = ranked([*less([call], uneven), *evidence.calls[1:]])[0]
    whole = next(c.seconds for c in evidence.calls if c[:3] == call[:3])
    traffic = f"{amount(call.calls)} call{'s' * (call.calls != 1)} of "
    traffic += f"{as_typed(call.function, evidence.calls)} per rank"
    traffic += f", of {amount(call.bytes / call.calls)} bytes each," if call.bytes else ""
    traffic += f" take{'s' * (call.calls == 1)} {number(call.seconds)} s"
    traffic += " more than uneven work explains" if call.seconds < whole else ""
    spread = call.seconds < MOST * seconds
    carrying = [c for c in evidence.calls if c.region == call.region and c.bytes > 0]
    small = sum(c.bytes for c in carrying) <= SMALL_BYTES * sum(c.calls for c in carrying)
    brief = whole < BRIEF_SECONDS * call.calls and call.function not in POLLS
    if call.calls >= MANY_CALLS and small and brief:
        yield Loss("many small messages", call.region, seconds, traffic, spread=spread)
        return
    waiting = min(seconds, max(0.0, sum(wait.seconds for wait in evidence.waits) - uneven))
    if waiting:
        wait = max(evidence.waits, key=lambda wait: wait.seconds)
        kind = "late sender" if wait.function.startswith(RECEIVING) else "waiting in turn"
        detail = (
            f"ranks wait in {as_typed(wait.function, evidence.calls)}{place(wait.region)}, "
            f"longest for rank {wait.late_rank}"
        )
        yield Loss(kind, wait.late_region, waiting, detail, wait.late_rank)
    spread = call.seconds < MOST * (seconds - waiting)
    yield Loss("communication", call.region, seconds - waiting, traffic, spread=spread)


def _unscaled_work(evidence: Evidence, work: Sequence[Region]) -> Iterator[Loss]:
    point = evidence.point
    if point.ranks <= point.baseline:
        return
    before = defaultdict(float, {region.path: region.mean for region in evidence.baseline_regions})
    shrink = point.baseline / point.ranks if point.kind == "strong" else 1
    excesses = defaultdict(list)
    for region in work:
        flat = 0.9 * before[region.path] < region.mean < 1.1 * before[region.path]
        kind = "serial section" if flat and point.kind == "strong" else "poorly scaling work"
        excesses[kind].append((region.mean - shrink * before[region.path], region))
    for kind, parts in excesses.items():
        total, (most, region) = sum(excess for excess, _ in parts), max(parts)
        if total > 0:
            detail = (
                f"each rank {_spends(region.mean, region)}, "
                f"where perfect scaling would take {number(region.mean - most)} s"
            )
            # Another tool's timers may overlap, and then add up to more than the run.
            spread = most < MOST * total and total < point.seconds
            yield Loss(kind, region.path, total if spread else most, detail, spread=spread)


def _overhead(evidence: Evidence, work: Sequence[Region]) -> Iterator[Loss]:
    """What all ranks spend on it. One rank's excess is uneven work."""
    spent = [
        (_of_others(r, evidence.point.ranks), r.path) for r in work if r.category == "overhead"
    ]
    if spent:
        total, (most, path) = sum(seconds for seconds, _ in spent), max(spent)
        solving = sum(region.mean for region in work if region.category == "solve")
        detail = f"each rank spends {number(total)} s around {number(solving)} s of numerical work"
        yield Loss("overhead", path, total, detail, spread=most < MOST * total)


def _of_others(region: Region, ranks: int) -> float:
    """Its mean self time on all ranks but its slowest."""
    if ranks == 1 or isnan(region.slowest):
        return region.mean
    return max(0, (region.mean * ranks - region.slowest) / (ranks - 1))


def _spends(seconds: float, region: Region) -> str:
    return (
        f"spends {number(seconds)} s {'in unmarked code' if region.path == UNMARKED else 'there'}"
    )

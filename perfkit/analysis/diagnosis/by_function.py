"""Divides a point's losses among the sampled functions that cause them.

A loss's size is timed, and a function's is sampled. Where one function is nearly all of a loss, the
timed size stands.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from perfkit.analysis.breakdown.functions import is_automatic, is_basic
from perfkit.analysis.diagnosis.culprits import (
    ENTRIES,
    Culprit,
    culprits,
    trunk_of,
    unseen_as_now,
    with_threads_in_waits,
)
from perfkit.analysis.diagnosis.excess import Excess
from perfkit.analysis.diagnosis.frequency import precedes_most_work
from perfkit.store.schema import Activity

NEARLY_ALL = 0.8
LEAST_SHARE = 0.01  # of the run
_KINDS = {Activity.IO: "I/O", Activity.WAITING: "waiting", Activity.OPENMP: "waiting"}

Rows = Sequence[Any]
Search = Callable[[Iterable[Excess]], list[Culprit]]


def by_function(losses: Rows, point: Any, now: Rows, before: Rows, shrink: float) -> Iterator[Any]:
    """`now` and `before` are the stacks of the point and of its baseline."""
    now, before = map(with_threads_in_waits, (now, before))
    least = LEAST_SHARE * point.seconds
    search = partial(culprits, trunk=trunk_of(now), least=least)
    against_baseline = []
    for loss in losses:
        match loss.sign:
            case "unscaled" | "threads":
                against_baseline.append(loss)
            case "uneven" if loss.seconds > least:
                yield from _uneven(loss, now, search, point.processes)
            case "overhead" if loss.seconds > least:
                yield from _overhead(loss, now, search)
            case "calls" | "mpi" if loss.seconds > least:
                yield _communication(loss, now, search)
            case _:
                yield loss
    if before and point.ranks > point.baseline:
        yield from _unscaled(against_baseline, now, before, search, shrink)
    else:
        yield from against_baseline


def _uneven(loss: Any, stacks: Rows, search: Search, ranks: int) -> Iterator[Any]:
    """The slowest rank against the mean."""
    found = search(
        Excess(s, s.slowest_seconds, s.seconds, s.slowest_seconds * s.step * (1 - 1 / ranks))
        for s in stacks
        if s.region == loss.region
    )

    def row(culprit: Culprit) -> Any:
        own = culprit.total
        others = max(0, own.reference * ranks - own.seconds) / (ranks - 1)
        imbalance = loss.kind if loss.kind != "serial section" else "load imbalance"
        kind = "serial section" if others < 0.05 * own.seconds else imbalance
        return _row(loss, culprit, stacks, kind, others)

    # Ranks' excesses may overlap in time, so that less is lost than they add up to.
    excess = (loss.spent - loss.reference) * (1 - 1 / ranks)
    return _divided(loss, found, row, min(1, loss.seconds / excess))


def _overhead(loss: Any, stacks: Rows, search: Search) -> Iterator[Any]:
    found = search(
        Excess(s, s.seconds, 0, s.variance)
        for s in stacks
        if s.category == "overhead" and not is_automatic(s)
    )
    return _divided(loss, found, lambda one: _row(loss, one, stacks, loss.kind, loss.reference))


def _communication(loss: Any, stacks: Rows, search: Search) -> Any:
    """With the function that makes the calls. Where no one call stands out, that function may."""
    waits = [s for s in stacks if s.activity == Activity.COMMUNICATION]

    def maker(calls: Rows, least: float) -> dict[str, Any]:
        found = search(Excess(s, s.seconds, 0, 0) for s in calls)
        if not found or found[0].total.seconds <= least or is_basic(*found[0].total.function):
            return {}
        own = {"spent": found[0].total.seconds, "under": _working_caller(found[0], stacks)}
        return _facts(found[0]) | own

    least = loss.spent * (2 if loss.sign == "calls" else 0.5)
    if (loss.sign == "mpi" or loss.spread) and (facts := maker(waits, least)):
        return loss._replace(sign="mpi", spread=facts["spent"] < NEARLY_ALL * loss.seconds, **facts)
    calls = [s for s in waits if s.frames[-1][0] == loss.function]
    calls = [s for s in calls if s.region.removesuffix("MPI").rstrip("/") == loss.call_region]
    return loss._replace(**maker(calls, loss.spent / 2) | {"spent": loss.spent})


def _working_caller(culprit: Culprit, stacks: Rows) -> str:
    """Its nearest caller that computes too, and so is more than a wrapper of MPI."""
    computing = dict.fromkeys(culprit.callers, 0.0)
    for stack in stacks:
        if stack.activity != Activity.COMMUNICATION:
            for frame in computing.keys() & stack.chain:
                computing[frame] += stack.seconds
    working = (name for (name, _), own in computing.items() if own > culprit.total.seconds / 2)
    return next((name for name in working if name not in ENTRIES), "")


def _unscaled(
    losses: Rows, now: Rows, before: Rows, search: Search, shrink: float
) -> Iterator[Any]:
    """The point against what ideal scaling leaves of the baseline."""
    unseen = unseen_as_now(before, now)
    found = search(
        [
            *(Excess(s, s.seconds, 0, s.variance) for s in filter(_is_work, now)),
            *(
                Excess(s, 0, shrink * s.seconds, shrink**2 * s.variance, baseline=s.seconds)
                for s in filter(_is_work, before)
            ),
            *(Excess(s, 0, shrink * s.seconds, 0) for s in filter(_is_work, unseen)),
        ]
    )
    for idle in (loss for loss in losses if loss.sign == "threads"):  # beside serial work
        is_serial = found and found[0].total.excess > idle.seconds / 2 > 0
        if is_serial:
            serial = found.pop(0)
            idle = idle._replace(is_early=precedes_most_work(serial.total, now), **_facts(serial))
        yield idle
    parts = [loss for loss in losses if loss.sign == "unscaled"]
    if not (found and parts):
        yield from parts
        return
    largest = max(parts, key=lambda loss: loss.seconds)

    def row(culprit: Culprit) -> Any:
        own = culprit.total
        is_flat = shrink < 1 and 0.8 * own.baseline < own.seconds < 1.25 * own.baseline
        kind = "serial section" if is_flat else "poorly scaling work"
        return _row(largest, culprit, now, kind, own.reference)

    whole = largest._replace(kind="poorly scaling work", seconds=sum(p.seconds for p in parts))
    yield from _divided(whole, found, row)


def _is_work(stack: Any) -> bool:
    return bool(stack.category != "overhead" and stack.activity != Activity.COMMUNICATION)


def _divided(
    loss: Any, found: list[Culprit], row: Callable[[Culprit], Any], scale: float = 1
) -> Iterator[Any]:
    """A row for each function, and one for the rest."""
    left = loss.seconds
    for culprit in found:
        seconds = min(left, culprit.total.excess * scale)
        if len(found) == 1 and seconds > NEARLY_ALL * left:
            seconds = left
        left -= seconds
        yield row(culprit)._replace(seconds=seconds)
    yield loss._replace(seconds=left, spread=True, is_rest=True) if found else loss


def _row(loss: Any, culprit: Culprit, stacks: Rows, kind: str, reference: float) -> Any:
    return loss._replace(
        kind=_KINDS.get(culprit.total.mostly("activity"), kind),
        region=culprit.total.mostly("region"),
        spent=culprit.total.seconds,
        reference=reference,
        spread=False,
        is_early=precedes_most_work(culprit.total, stacks),
        **_facts(culprit),
    )


def _facts(culprit: Culprit) -> dict[str, Any]:
    names = ("culprit", "culprit_library", "callee", "callee_library", "under", "beside")
    values = (*culprit.total.function, *culprit.total.basic_callee(), culprit.under, culprit.beside)
    return dict(zip(names, values, strict=True))

"""Divides a point's losses among the sampled functions that cause them.

A loss's size is timed, and a function's is sampled. Where one function is nearly all of a loss, the
timed size stands.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from perfkit.analysis.diagnosis.culprits import (
    Culprit,
    Excess,
    culprits,
    trunk_of,
    with_threads_in_waits,
)
from perfkit.store.schema import Activity

NEARLY_ALL = 0.8
LEAST_SHARE = 0.01  # of the run
_KINDS = {Activity.IO: "I/O", Activity.WAITING: "waiting", Activity.OPENMP: "waiting"}
_AUTOMATIC = {"import", "compile", "interpreter"}

Rows = Sequence[Any]


def by_function(losses: Rows, point: Any, now: Rows, before: Rows, shrink: float) -> Iterator[Any]:
    """`now` and `before` are the stacks of the point and of its baseline."""
    now, before = map(with_threads_in_waits, (now, before))
    trunk, least = trunk_of(now), LEAST_SHARE * point.seconds
    for loss in losses:
        if loss.sign in ("unscaled", "threads"):
            continue
        found = list(culprits(_excesses(loss, now), trunk, least)) if loss.seconds > least else []
        if loss.sign == "calls":
            yield _with_caller(loss, found)
        else:
            yield from _divided([loss], found, point)

    unscaled = [loss for loss in losses if loss.sign == "unscaled"]
    parts = [
        *(Excess(s, s.seconds, 0, s.variance) for s in now if _is_work(s)),
        *(Excess(s, 0, shrink * s.seconds, shrink**2 * s.variance) for s in before if _is_work(s)),
    ]
    found = list(culprits(parts, trunk, least)) if before and point.ranks > point.baseline else []
    for loss in (loss for loss in losses if loss.sign == "threads"):  # beside serial work
        is_serial = found and found[0].excess > loss.seconds / 2 > 0
        yield loss._replace(**_facts(found.pop(0))) if is_serial else loss
    yield from _divided(unscaled, found, point, shrink)


def _is_work(stack: Any) -> bool:
    return bool(stack.category != "overhead" and stack.activity != Activity.COMMUNICATION)


def _excesses(loss: Any, stacks: Rows) -> Iterator[Excess]:
    for stack in stacks:
        if loss.sign == "uneven" and stack.region == loss.region:
            slowest = stack.slowest_seconds
            yield Excess(
                stack, slowest, stack.seconds, slowest * stack.step * (1 - 1 / stack.processes)
            )
        elif loss.sign == "overhead" and stack.category == "overhead":
            if not _AUTOMATIC.intersection(stack.region.split("/")):
                yield Excess(stack, stack.seconds, 0, stack.variance)
        elif loss.sign == "calls" and loss.spread:
            yield Excess(stack, stack.seconds * (stack.activity == Activity.COMMUNICATION), 0, 0)
        elif loss.sign == "calls" and stack.frames[-1][0] == loss.function:
            in_region = stack.region.removesuffix("MPI").rstrip("/") == loss.call_region
            yield Excess(stack, stack.seconds * in_region, 0, 0)


def _with_caller(loss: Any, found: list[Culprit]) -> Any:
    """Where no one MPI call stands out, a function that makes many of them may."""
    if found and loss.spread and found[0].seconds > loss.spent:
        spread = found[0].seconds < NEARLY_ALL * loss.seconds
        return loss._replace(sign="mpi", spent=found[0].seconds, spread=spread, **_facts(found[0]))
    if found and not loss.spread and found[0].seconds > loss.spent / 2:
        return loss._replace(**_facts(found[0]))
    return loss


def _divided(losses: Rows, found: list[Culprit], point: Any, shrink: float = 1) -> Iterator[Any]:
    """A row for each function, and one for the rest."""
    if not (found and losses):
        yield from losses
        return
    largest = max(losses, key=lambda loss: loss.seconds)
    left = sum(loss.seconds for loss in losses)
    # Ranks' excesses may overlap in time, so that less is lost than they add up to.
    scale = left / (largest.spent - _mean(largest, point)) if largest.sign == "uneven" else 1
    for culprit in found:
        seconds = min(left, culprit.excess * min(1, scale))
        seconds = (
            left
            if culprit is found[0] and seconds > NEARLY_ALL * left and not found[1:]
            else seconds
        )
        left -= seconds
        yield _row(largest, culprit, point, shrink)._replace(seconds=seconds)
    yield largest._replace(seconds=left, spread=True, is_rest=True)


def _mean(loss: Any, point: Any) -> float:
    return float((loss.spent + loss.reference * (point.processes - 1)) / point.processes)


def _row(loss: Any, culprit: Culprit, point: Any, shrink: float) -> Any:
    kind, reference = loss.kind, loss.reference
    if loss.sign == "unscaled":
        reference = culprit.reference
        is_flat = shrink < 1 and 0.8 * reference < shrink * culprit.seconds < 1.25 * reference
        kind = "serial section" if is_flat else "poorly scaling work"
    elif loss.sign == "uneven":
        reference = max(0, culprit.reference * point.processes - culprit.seconds) / (
            point.processes - 1
        )
        imbalance = kind if kind != "serial section" else "load imbalance"
        kind = "serial section" if reference < 0.05 * culprit.seconds else imbalance
    return loss._replace(
        kind=_KINDS.get(culprit.mostly("activity"), kind),
        region=culprit.mostly("region"),
        spent=culprit.seconds,
        reference=reference,
        spread=False,
        **_facts(culprit),
    )


def _facts(culprit: Culprit) -> dict[str, Any]:
    name, library = culprit.function
    place = {"culprit": name, "culprit_library": library, "under": culprit.under}
    return place | {"callee": culprit.basic_callee()}

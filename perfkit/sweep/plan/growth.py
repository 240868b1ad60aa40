"""Refuses a sweep whose kind of scaling does not fit how its problem changes with the scale."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.sweep.plan.arithmetic import Formula
from perfkit.sweep.plan.options import Plan
from perfkit.sweep.plan.parameters import SCALE, Value, evaluate, typed

Chosen = Mapping[str, Value | Formula]
Scales = Sequence[Mapping[str, Any]]


def require_fixed_size(plan: Plan, chosen: Chosen, scales: Scales) -> None:
    """A number that divides the cores is a side of a process grid. Any other may be a size."""
    if len(scales) == 1:  # a later sweep may add others
        scales = [{**scales[0], "ranks": 1, "nodes": 1}, *scales]
    found = []
    for scale in scales:
        with suppress(PerfkitError):  # it may have no value on one rank
            found.append((scale["ranks"] * scale["threads"], evaluate(chosen, scale)))
    found.sort(key=lambda item: item[0])
    for name, value in chosen.items():
        numbers: list[Any] = [(cores, typed(values[name])) for cores, values in found]
        if not isinstance(value, Formula) or any(isinstance(n, str) for _, n in numbers):
            continue
        first, last = numbers[0][1], numbers[-1][1]
        if last > first and any(number and cores % number for cores, number in numbers):
            weak = "give a fixed size per rank with --weak" if plan.workload else "add --weak"
            raise PerfkitError(
                f"{name}={value} grows with the scale, from {first} to {last}, and strong scaling "
                f"needs one problem. If it is the problem's size, {weak}. If the problem stays "
                "the same, add --strong."
            )


def require_growth(plan: Plan, chosen: Chosen, scales: Scales, used: set[str]) -> None:
    """Over the ranks of each thread count; or over the threads, if the ranks are fixed."""
    if len({scale["ranks"] for scale in scales}) == 1 < len(scales) and not plan.cores:
        if plan.workload or _is_constant(chosen, scales, used - {*SCALE}):
            raise PerfkitError(
                "--weak needs a problem that grows with the threads, and this one does not. Leave "
                "--weak out, or give a command a formula, as in --set 'n=100*threads'."
            )
    elif plan.command and not plan.per_rank:
        for threads in plan.threads:
            series = [scale for scale in scales if scale["threads"] == threads]
            if len(series) > 1 and _is_constant(chosen, series, used):
                raise PerfkitError(
                    "--weak needs a problem that grows with the ranks, and nothing in this command "
                    "does. Use a formula, as in --set 'n=100*ranks', or add --per-rank if the "
                    "program's size is already per rank."
                )


def _is_constant(chosen: Chosen, scales: Scales, names: set[str]) -> bool:
    values = ({**scale, **evaluate(chosen, scale)} for scale in scales)
    return len({tuple(map(own.get, names)) for own in values}) == 1

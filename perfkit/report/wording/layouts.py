"""Which layout of ranks and threads is the fastest, in sentences."""

from collections.abc import Sequence
from typing import Any

from perfkit.units import number, percent, plural


def layout(row: Any) -> str:
    return f"{plural(row.ranks, 'ranks')} × {plural(row.threads, 'threads')}"


def fastest(layouts: Sequence[Any]) -> str:
    """Of those on one count of cores, fastest first."""
    best, worst = layouts[0], layouts[-1]
    sentence = f"On {plural(best.cores, 'cores')}, {layout(best)} is fastest, at "
    sentence += f"{number(best.seconds)} s."
    if tied := [layout(row) for row in layouts if row.tied]:
        verb = "is" if len(tied) == 1 else "are"
        sentence += f" Within noise, {' and '.join(tied[:3])} {verb} as fast."
    if not worst.tied:
        longer = percent(worst.slowdown) if worst.slowdown >= 0.01 else "under 1%"
        sentence += f" {layout(worst)} takes {longer} longer."
    return sentence

"""Which layout of ranks and threads is the fastest, in sentences."""

from collections.abc import Sequence
from typing import Any

from perfkit.units import number, percent, plural


def layout(row: Any) -> str:
    return f"{plural(row.ranks, 'ranks')} × {plural(row.threads, 'threads')}"


def fastest(layouts: Sequence[Any]) -> str:
    """Of those on one count of cores, fastest first."""
    best, worst = layouts[0], layouts[-1]
    sentence = (
        f"On {plural(best.cores, 'cores')}, {layout(best)} is fastest, at "
        f"{number(best.seconds)} s. {layout(worst)} takes {percent(worst.slowdown)} longer."
    )
    if tied := [layout(row) for row in layouts if row.tied]:
        return f"{sentence} Noise may explain its lead over {' and '.join(tied[:3])}."
    return sentence

"""A series' scaling and its largest losses, in plain sentences."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from perfkit.analysis.diagnosis.losses import Loss
from perfkit.analysis.units import counting, number, percent, short_path

NEGLIGIBLE = 0.02  # of the run time


def verdict(point: Any, losses: Sequence[Loss], unit: str) -> list[str]:
    """`point` is the series' largest, as a row of `scaling`."""
    lines = [_headline(point, unit)]
    notable = [loss for loss in losses if loss.seconds > NEGLIGIBLE * point.seconds]
    for lead, loss in zip(("Largest loss", "Next"), notable, strict=False):
        place = (
            f" in '{short_path(loss.region)}'"
            if loss.region and loss.region != "(unmarked)"
            else ""
        )
        share = min(1.0, loss.seconds / point.seconds)
        lines.append(
            f"{lead}: {loss.kind}{place}: {loss.detail}. "
            f"Removing it would save {number(loss.seconds)} s ({percent(share)})."
        )
    if point.timer != "imported" and pd.isna(point.communication):
        lines.append("Communication was not measured, so any time in MPI counts as work.")
    elif pd.notna(point.useful_mean) and not notable:
        lines.append(f"No single loss is above {percent(NEGLIGIBLE)} of the run time.")
    return lines


def _headline(point: Any, unit: str) -> str:
    origin = "" if point.origin == "measured" else f" ({point.origin})"
    taken = f"On {counting(point.ranks, unit)}{origin} it takes {number(point.seconds)} s"
    if point.ranks == point.baseline:
        return f"{taken}."
    baseline, efficiency = counting(point.baseline, unit), percent(point.efficiency)
    if point.kind == "weak":
        ratio = number(1 / point.efficiency)
        return f"{taken}, {ratio} times as long as on {baseline}: {efficiency} weak efficiency."
    change = "faster" if point.speedup >= 1 else "slower"
    ratio = number(max(point.speedup, 1 / point.speedup))
    return f"{taken}, {ratio} times {change} than on {baseline}: {efficiency} efficiency."

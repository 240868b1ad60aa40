"""A series' scaling and its largest losses, in plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

from perfkit.analysis.diagnosis.calls import Function, costliest_functions
from perfkit.analysis.diagnosis.evidence import Evidence
from perfkit.analysis.diagnosis.losses import Loss, losses, place
from perfkit.store.schema import UNMARKED
from perfkit.units import number, percent, plural, scale

NEGLIGIBLE = 0.02  # of the run time


@dataclass(frozen=True)
class Diagnosis:
    """Of a series' largest point."""

    series: str
    ranks: int
    origin: str
    losses: list[Loss]
    functions: list[Function]
    """The MPI functions that take longest."""
    verdict: list[str]

    def __repr__(self) -> str:
        return f"<Diagnosis of {self.series!r}: {' '.join(self.verdict)}>"


def diagnose(evidence: Evidence, unit: str) -> Diagnosis:
    point, found = evidence.point, losses(evidence)
    verdict = [_headline(point, unit), *_largest_losses(point, found)]
    functions = costliest_functions(evidence.calls)
    return Diagnosis(point.series, point.ranks, point.origin, found, functions, verdict)


def _largest_losses(point: Any, found: Sequence[Loss]) -> list[str]:
    lines = []
    notable = [loss for loss in found if loss.seconds > NEGLIGIBLE * point.seconds > 0][:2]
    for lead, loss in zip(("Largest loss", "Next"), notable, strict=False):
        where = " in several places, above all" * loss.spread + place(loss.region)
        lines.append(
            f"{lead}: {loss.kind}{where}: {loss.detail}. "
            f"Removing it{' all' * loss.spread} would save {number(loss.seconds)} s "
            f"({percent(min(1.0, loss.seconds / point.seconds))})."
        )
    unplaced = any(loss.region == UNMARKED and loss.rank is not None for loss in notable)
    if unplaced and isnan(point.serialisation):  # which only a trace gives
        lines.append("Add --trace to see between which MPI calls that rank works.")
    if point.timer != "imported" and isnan(point.communication):
        lines.append("Communication was not measured, so any time in MPI counts as work.")
    elif not isnan(point.useful_mean) and not notable:
        lines.append(f"No single loss is above {percent(NEGLIGIBLE)} of the run time.")
    return lines


def _headline(point: Any, unit: str) -> str:
    taken = f"On {scale(point.ranks, unit, point.origin)} it takes {number(point.seconds)} s"
    if point.ranks == point.baseline or isnan(point.efficiency):
        return f"{taken}."
    baseline, efficiency = plural(point.baseline, unit), percent(point.efficiency)
    if point.kind == "weak":
        ratio = number(1 / point.efficiency)
        return f"{taken}, {ratio} times as long as on {baseline}: {efficiency} weak efficiency."
    change = "faster" if point.speedup >= 1 else "slower"
    ratio = number(max(point.speedup, 1 / point.speedup))
    change = "no faster" if ratio == number(1.0) else f"{ratio} times {change}"
    return f"{taken}, {change} than on {baseline}: {efficiency} efficiency."

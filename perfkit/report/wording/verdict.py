"""A series' scaling and its largest losses, in plain sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isnan, nan
from typing import Any

import pandas as pd

from perfkit.frames import by_series, rows
from perfkit.report.wording.losses import detail, set_up_advice
from perfkit.report.wording.points import mostly_outside, outside
from perfkit.store.schema import UNMARKED
from perfkit.units import duration, number, percent, plural, scale

NEGLIGIBLE = 0.02  # of the run


@dataclass(frozen=True)
class Loss:
    kind: str
    region: str
    seconds: float
    """What the run would gain without it."""
    detail: str
    rank: int | None
    """The rank that others wait for."""
    spread: bool
    """Whether `region` and `detail` speak only of the largest of its parts."""
    share: float
    occurs: str | None
    """`once` or `repeatedly`, where that is known."""
    function: str | None = None
    """The sampled function that holds it, with its `library`, `file` and `line` if known."""
    library: str | None = None
    file: str | None = None
    line: int | None = None
    caller: str | None = None
    """The function above it through which the loss comes."""


@dataclass(frozen=True)
class FunctionTotal:
    function: str
    calls: float
    bytes: float
    seconds: float
    seconds_low: float = nan
    """This and the next are the interval of an emulated point."""
    seconds_high: float = nan


@dataclass(frozen=True)
class Diagnosis:
    """Of a series' largest point."""

    series: str
    ranks: int
    origin: str
    losses: list[Loss]
    functions: list[FunctionTotal]
    """The MPI functions that take longest, per rank."""
    verdict: list[str]

    def __repr__(self) -> str:
        return f"<Diagnosis of {self.series!r}: {' '.join(self.verdict)}>"


def diagnoses(
    points: pd.DataFrame,
    losses: pd.DataFrame,
    functions: pd.DataFrame,
    slow_steps: pd.DataFrame,
    unit: str,
) -> list[Diagnosis]:
    """`points` has each series' largest, with POP's metrics."""
    losses_of, functions_of, steps_of = map(by_series, (losses, functions, slow_steps))
    return [
        Diagnosis(
            point.series,
            point.ranks,
            point.origin,
            list(map(_loss, losses_of[point.series])),
            [FunctionTotal(*row[1:]) for row in functions_of[point.series]],
            [
                headline(point, unit),
                *_findings(point, losses_of[point.series], steps_of[point.series]),
            ],
        )
        for point in rows(points)
    ]


def _loss(row: Any) -> Loss:
    rank = None if isnan(row.rank) else int(row.rank)
    occurs = row.occurs if pd.notna(row.occurs) else None
    source = (row.file, int(row.line)) if pd.notna(row.line) else (None, None)
    named = (row.culprit or None, row.culprit_library or None, *source, row.under or None)
    return Loss(
        row.kind, row.region, row.seconds, detail(row), rank, row.spread, row.share, occurs, *named
    )


def headline(point: Any, unit: str) -> str:
    taken = f"On {scale(point.ranks, unit, point.origin)} it takes {duration(point.seconds)}"
    emulated, bounds = point.origin == "emulated", ""
    taken += f" ({duration(point.low)} to {duration(point.high)})" if emulated else ""
    if point.ranks == point.baseline or isnan(point.efficiency):
        return f"{taken}."
    baseline, efficiency = plural(point.baseline, unit), percent(point.efficiency)
    if emulated:
        bounds = f" ({percent(point.efficiency_low)} to {percent(point.efficiency_high)})"
    if point.kind == "weak":
        ratio = number(1 / point.efficiency)
        longer = f"{ratio} times as long as on {baseline}"
        return f"{taken}, {longer}: {efficiency} weak efficiency{bounds}."
    change = "faster" if point.speedup >= 1 else "slower"
    ratio = number(max(point.speedup, 1 / point.speedup))
    change = "no faster" if ratio == number(1.0) else f"{ratio} times {change}"
    return f"{taken}, {change} than on {baseline}: {efficiency} efficiency{bounds}."


def _findings(point: Any, losses: Sequence[Any], slow_steps: Sequence[Any]) -> Iterator[str]:
    if mostly_outside(point) and point.origin == "measured":
        yield (
            f"That time leaves out most of the run: another {number(outside(point))} s pass "
            "before or after it, the launch included."
        )
    large = [loss for loss in losses if loss.share > NEGLIGIBLE]
    notable = large[:2]
    in_work = [loss for loss in large if loss.culprit and loss.sign not in ("calls", "mpi")]
    if in_work and not any(loss is in_work[0] for loss in notable):  # a place to start
        notable.append(in_work[0])
    if notable and point.timer == "program":
        yield (
            f"The losses are those of all {number(notable[0].elapsed)} s that perfkit recorded, "
            "so they may lie outside the part that the program timed."
        )
    whole = "the recorded time" if point.timer == "program" else "the run"
    advised = next(filter(set_up_advice, notable), None)
    for lead, loss in zip(("Largest loss", "Next", "Also"), notable, strict=False):
        size = f"{number(loss.seconds)} s ({percent(loss.share)} of {whole})"
        advice = set_up_advice(loss) if loss is advised else ""
        yield f"{lead}: {loss.kind}, {size}. {detail(loss)}{advice}"
    for step in slow_steps:
        yield (
            f"Step {step.step} takes {number(step.seconds)} s, and the median step "
            f"{number(step.usual)} s. That extra cost occurs once, not in every step."
        )
    unplaced = any(
        loss.region == UNMARKED
        and loss.sign == "uneven"
        and loss.function
        and not (loss.idle or loss.culprit or loss.is_rest)
        for loss in notable
    )
    if unplaced and isnan(point.serialisation):  # which only a trace gives
        yield "Sweep with --trace to see between which MPI calls that rank works."
    if point.timer != "imported" and isnan(point.communication) and point.processes > 1:
        yield "Communication was not measured, so any time in MPI counts as work."
    elif point.origin == "emulated" and not notable:
        yield "No single loss there is larger than the uncertainty of emulation."
    elif point.threads > 1 and point.timer != "imported" and isnan(point.thread_efficiency):
        yield "Without samples, idle threads count as work."
    elif not isnan(point.useful_mean) and not notable:
        yield f"No single loss is above {percent(NEGLIGIBLE)} of {whole}."

"""A comparison in sentences: its result first, with the size and the place of the change."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.frames import rows
from perfkit.redaction import redact
from perfkit.report.wording.points import TIMERS
from perfkit.units import duration, percent, plural, scale, signed, size

if TYPE_CHECKING:
    from perfkit.analysis.scaling.compare import Comparison
    from perfkit.analysis.scaling.history import History

MEASURES = {"seconds": "time", "wall_seconds": "wall time", "memory_bytes": "peak memory"}
SHOWN_POINTS, SHOWN_STEPS = 6, 6


def history_sentences(history: "History", labels: Sequence[str], unit: str) -> list[str]:
    """The result, and then where it changed: the largest change of each step."""
    since, steps = labels[history.reference], history.steps
    first, *others = result_sentences(history.overall, unit, f" since {since}")
    sentences = [first]
    if history.is_drift:
        count = len(labels) - 1 - history.reference
        sentences.append(f"It is drift: no one step shows it, but {count:,} steps add up to it.")
    order = steps.assign(measure=steps["measure"].map(list(MEASURES).index))
    order = order.assign(pooled=steps["ranks"].isna(), small=-steps["change"].abs())
    order = order.sort_values(["study", "measure", "pooled", "small"]).drop_duplicates("study")
    for row in rows(steps.loc[order.nsmallest(SHOWN_STEPS, "small").sort_values("study").index]):
        change = _change(row, unit, "rose" if row.verdict == "slower" else "fell")
        sentences.append(f"At {labels[row.study]}, {change}.")
    if len(order) > SHOWN_STEPS:
        sentences.append(f"It changed at {plural(len(order) - SHOWN_STEPS, 'more steps')}.")
    return [*sentences, *others]


def result_sentences(found: "Comparison", unit: str, since: str = "") -> list[str]:
    """The first is the result."""
    result, limit = found.result, f"{100 * found.threshold:g}%"
    broken = [
        f"every run of {_place(row, unit)} now fails. {redact(str(row.cause))}"
        for row in rows(found.broken.head(SHOWN_POINTS))
    ]
    worse, better = ([*_changes(found, verdict, unit)] for verdict in ("slower", "faster"))
    unsettled = [
        f"{_change(row, unit, 'changed by')}, which noise may explain. More repeats would tell."
        for row in rows(found.unsettled.nlargest(1, "high"))
    ]
    if result == "unchanged":
        time = found.points[found.points["measure"] == "seconds"]
        largest = max(rows(time), key=lambda row: abs(row.change))
        return [
            f"Unchanged{since}: no change of over {limit} shows. The largest difference in time is "
            f"{signed(largest.change)}, for {_place(largest, unit)}."
        ]
    if result == "inconclusive":
        neither = f"these runs can neither show nor rule out a change of {limit}."
        first, *others = neither, *unsettled, *better
    else:
        first, *others = *broken, *worse, *better, *(unsettled if result == "improvement" else [])
    return [
        f"{result.capitalize()}{since}: {first}",
        *(line[0].upper() + line[1:] for line in others),
    ]


def _changes(found: "Comparison", verdict: str, unit: str) -> Iterator[str]:
    """For each measure: its largest change at a point, or else over a series."""
    verb, told = "rose" if verdict == "slower" else "fell", False
    for measure in MEASURES:
        points, pools = (t[t["measure"] == measure] for t in (found.points, found.pooled))
        changed = points[points["verdict"] == verdict]
        chosen = changed if len(changed) else pools[pools["verdict"] == verdict]
        if chosen.empty or (told and measure == "wall_seconds"):  # which only follows the time
            continue
        row = max(rows(chosen), key=lambda row: abs(row.change))
        more = (
            f" It {verb} at {len(changed):,} of {len(points):,} points." if len(points) > 1 else ""
        )
        yield f"{_change(row, unit, verb)}.{more if len(changed) else ''}"
        told = True


def _change(row: Any, unit: str, verb: str) -> str:
    amount = signed(row.change) if verb == "changed by" else f"{abs(row.change):.1%}"
    span = f"90% interval {signed(row.low)} to {signed(row.high)}"
    if pd.notna(getattr(row, "before", None)):
        span = f"{written(row.before, row.measure)} to {written(row.after, row.measure)}; {span}"
    return f"the {MEASURES[row.measure]} of {_place(row, unit)} {verb} {amount} ({span})"


def written(value: float, measure: str) -> str:
    return size(value) if measure == "memory_bytes" else duration(value)


def _place(row: Any, unit: str) -> str:
    if pd.notna(getattr(row, "ranks", None)):
        return f"{row.series!r} on {scale(int(row.ranks), unit, row.origin)}"
    which = repr(row.series) if pd.notna(row.series) else "all series"
    return f"{which} over {plural(int(row.points), 'points')}"


def notes(found: "Comparison", unit: str) -> Iterator[str]:
    for side in ("before", "after"):
        if listed := _listed(found, side, unit):
            yield f"Not compared, since only {side} has them: {listed}."
    for row in rows(found.differences):
        if row.setting == "timer":
            yield f"{_timers(row)} Check that the two mean the same."
        else:
            yield redact(
                f"The two differ in their {row.setting}: {row.before} before, {row.after} after."
            )
    if found.assumed_noise:
        yield (
            f"Where there are no repeats, noise is taken to be {percent(found.assumed_noise)} or "
            "more. Repeat each run three times for a real test."
        )


def _listed(found: "Comparison", side: str, unit: str) -> str:
    lone = found.unmatched[found.unmatched["side"] == side]
    more = f" and {len(lone) - SHOWN_POINTS:,} more" if len(lone) > SHOWN_POINTS else ""
    return ", ".join(_place(row, unit) for row in rows(lone.head(SHOWN_POINTS))) + more


def _timers(row: Any) -> str:
    before, after = TIMERS[row.before], TIMERS[row.after]
    return f"Before, the seconds of {row.series!r} are {before}. After, they are {after}."


def require_comparable(found: "Comparison", before_unit: str, unit: str) -> None:
    if before_unit != unit:
        raise PerfkitError(
            f"One source counts {before_unit} and the other {unit}. Give --ranks-column."
        )
    for row in rows(found.differences):
        if row.setting == "kind":
            raise PerfkitError(
                f"Series {row.series!r} is {row.before} scaling before and {row.after} scaling "
                "after. Compare two of the same kind."
            )
        if row.setting == "timer" and "imported" not in (row.before, row.after):
            old = "recorded" in (row.before, row.after)
            remedy = "Sweep the study that perfkit 0.2 stored again." if old else "Time both alike."
            raise PerfkitError(f"{_timers(row)} They cannot be compared. {remedy}")
    if found.points.empty and found.broken.empty:
        before, after = (_listed(found, side, unit) or "no time" for side in ("before", "after"))
        raise PerfkitError(
            f"The two have no point in common: before has {before}; after has {after}. "
            "Run both with the same ranks and parameters."
        )

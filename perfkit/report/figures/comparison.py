"""The points that two studies share, from `Comparison.points`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from perfkit.report.document import Figure
from perfkit.report.figures import style
from perfkit.units import duration, plural


def times_figure(points: pd.DataFrame, unit: str) -> Figure:
    traces = []
    for rows, origin, colour, shared in _lines(points, unit):
        for side, shade in (("before", style.tint(colour, 0.35)), ("after", colour)):
            look = style.marks(origin, shade) | shared
            traces.append(style.line(rows["ranks"], rows[side]) | look)
    sides = {"before": style.tint(style.MUTED, 0.35), "after": style.MUTED}
    traces += [style.key(side, line={"color": c, "width": 3}) for side, c in sides.items()]
    seconds = points[["before", "after"]].to_numpy()
    y = style.time_axis("Seconds", seconds, log=bool(seconds.max() > 5 * seconds.min()))
    return _figure(traces, points, unit, yaxis=y)


def changes_figure(points: pd.DataFrame, unit: str) -> Figure:
    traces = [
        style.line(rows["ranks"], rows["change"])
        | {**style.marks(origin, colour), **shared}
        | style.intervals(rows["low"], rows["change"], rows["high"], colour)
        for rows, origin, colour, shared in _lines(points, unit)
    ]
    zero = {"zeroline": True, "zerolinecolor": style.MUTED, "rangemode": "tozero"}
    return _figure(traces, points, unit, yaxis=style.axis("Change", tickformat="+~%", **zero))


def _lines(points: pd.DataFrame, unit: str) -> Iterator[tuple[pd.DataFrame, str, str, Any]]:
    for (series, of_series), colour in zip(points.groupby("series"), style.LINES, strict=False):
        for origin, rows in of_series.groupby("origin"):
            described = style.hover(
                f"{series}\n{plural(row['ranks'], unit)}, {origin}\n"
                f"{duration(row['before'])} to {duration(row['after'])}: {row['verdict']}"
                for row in rows.to_dict("records")
            )
            yield rows, str(origin), colour, {**described, "legendgroup": style.wrapped(series)}


def _figure(traces: list[dict[str, Any]], points: pd.DataFrame, unit: str, **layout: Any) -> Figure:
    names = zip(sorted(set(points["series"])), style.LINES, strict=False)
    keys = [style.key(style.wrapped(name), line={"color": c, "width": 3}) for name, c in names]
    keys += style.origin_keys(points["origin"], style.MUTED)
    lines = sum(style.wrapped(name).count("<br>") + 1 for name in set(points["series"]))
    x = style.scale_axis(points["ranks"], unit)
    return style.figure([*traces, *keys], 320 + 19 * lines, 1 + lines, xaxis=x, **layout)

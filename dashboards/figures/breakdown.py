"""How one series' time divides as it scales."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from perfkit.analysis.scaling import POINT
from perfkit.analysis.units import counting, number, percent
from perfkit.dashboards.figures import style
from perfkit.dashboards.markup import Figure

WORK = ["solve", "communication", "io", "overhead"]
HATCHED = {"fgcolor": "#fff", "fillmode": "overlay", "size": 6, "solidity": 0.25}


def stacked_figure(points: pd.DataFrame, unit: str, *, shares: bool) -> Figure:
    """Mean seconds per rank by category, or each category's share. Emulated bars are hatched."""
    total = points[WORK].sum(axis=1)
    emulated = points["origin"] != "measured"
    traces: list[dict[str, Any]] = []
    for category in (c for c in WORK if points[c].sum() > 0):
        name, colour = style.CATEGORIES[category]
        share = points[category] / total
        facts = zip(points["ranks"], points["origin"], points[category], share, strict=True)
        traces += [
            {
                "type": "bar",
                "x": list(range(len(points))),
                "y": (share if shares else points[category]).tolist(),
                "marker": {
                    "color": colour,
                    "line": {"color": "#fff", "width": 0.5},
                    "pattern": {"shape": ["/" if e else "" for e in emulated], **HATCHED},
                },
                "customdata": points[POINT].to_numpy().tolist(),
                "legendgroup": category,
                "showlegend": False,
                **style.hover(
                    f"{counting(ranks, unit)}, {origin}\n{name}: {number(s)} s ({percent(part)})"
                    for ranks, origin, s, part in facts
                ),
            },
            {**_swatch(name, color=colour), "legendgroup": category},
        ]
    if emulated.any():
        traces.append(_swatch("emulated", color=style.MUTED, pattern={"shape": "/", **HATCHED}))
    y = style.axis("Share of time", tickformat=".0%") if shares else style.axis("Seconds per rank")
    x = style.named_axis([f"{r:,}" for r in points["ranks"]], unit[0].upper() + unit[1:])
    gap = 0.55 if len(points) < 4 else 0.25
    return style.figure(traces, xaxis=x, yaxis=y, barmode="stack", bargap=gap, showlegend=True)


def parts_figure(points: pd.DataFrame, parts: Mapping[str, str], unit: str) -> Figure:
    """A line for each column of seconds in `parts`, which maps it to its name."""
    traces = []
    for (column, name), colour in zip(parts.items(), style.LINES, strict=False):
        for origin, rows in points.dropna(subset=column).groupby("origin", sort=False):
            facts = zip(rows["ranks"], rows[column], strict=True)
            traces.append(
                {
                    **style.marks(str(origin), colour),
                    "name": name if origin == "measured" else f"{name}, {origin}",
                    "x": rows["ranks"].tolist(),
                    "y": rows[column].tolist(),
                    "customdata": rows[POINT].to_numpy().tolist(),
                    **style.hover(
                        f"{counting(r, unit)}, {origin}\n{name}: {number(s)} s" for r, s in facts
                    ),
                }
            )
    seconds = points[list(parts)]
    log = bool(seconds.max().max() > 30 * seconds.min().min() > 0)
    y = style.axis("Seconds per rank", log=log, rangemode="tozero")
    return style.figure(traces, xaxis=style.scale_axis(points["ranks"], unit), yaxis=y)


def _swatch(name: str, **marker: Any) -> dict[str, Any]:
    return {"type": "bar", "name": name, "x": [None], "y": [None], "marker": marker}

"""The timeline and Scalene's lines, which only some runs have."""

from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.timeline import innermost
from perfkit.analysis.units import counting, number
from perfkit.dashboards.figures.ranks import timeline_figure
from perfkit.dashboards.markup import Content, Plot, element
from perfkit.dashboards.widgets import card, chart, table
from perfkit.store.source import Source

TIMELINE_RANKS, STRETCHES, HOT_LINES = 16, 2400, 10


def timeline(source: Source, point: Any) -> Content:
    spans, where = _nearest(source, "timeline", point)
    ranks = np.unique(spans["rank"])
    shown = ranks[np.linspace(0, len(ranks) - 1, min(len(ranks), TIMELINE_RANKS)).astype(int)]
    stretches = innermost(spans[spans["rank"].isin(shown)], STRETCHES // max(1, len(shown)))
    if stretches.empty:
        return None
    among = f" {len(shown)} evenly spaced ranks are shown." if len(shown) < len(ranks) else ""
    return chart(
        Plot(f"timeline-{point.name}", f"Timeline {where}", timeline_figure(stretches)),
        f"What each rank was doing, sampled where there is more than fits.{among}",
        wide=True,
    )


def hot_lines(source: Source, point: Any) -> Content:
    lines, where = _nearest(source, "lines", point)
    if lines.empty:
        return None
    parts = ["python", "native", "system"]
    lines = lines.assign(total=lines[parts].sum(axis=1)).nlargest(HOT_LINES, "total")
    places = zip(lines["file"], lines["line"], strict=True)
    columns: dict[str, list[Content]] = {
        "Line": [element("span", f"{PurePath(f).name}:{n}", title=f) for f, n in places],
        "Code": [element("code", code.strip()[:200]) for code in lines["code"].fillna("")],
        **{f"{part.title()} (s)": list(map(number, lines[part])) for part in ["total", *parts]},
    }
    return card(
        f"Hot lines {where}",
        table(columns, text=["Line", "Code"]),
        caption="Scalene's samples, as a mean over ranks, from a run that is not in the timings. "
        "It can charge an MPI call with the time of the line before.",
        wide=True,
    )


def _nearest(source: Source, name: str, point: Any) -> tuple[pd.DataFrame, str]:
    """A table from the series' run that is nearest to the point and has it, and where that is."""
    runs = [r for r in source.records if r.series == point.series and r.status != "failed"]
    runs.sort(key=lambda run: (abs(run.ranks - point.ranks), run.origin != point.origin))
    for run in (run for run in runs if source.has(name, run.run)):
        origin = "" if run.origin == "measured" else f", {run.origin}"
        return source.table(name, [run.run]), f"on {counting(run.ranks, source.unit)}{origin}"
    return source.table(name, []), ""

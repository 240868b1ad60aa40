"""The timeline and Scalene's lines, which only some runs have."""

from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.trace.timeline import innermost
from perfkit.dashboards.figures.ranks import timeline_figure
from perfkit.dashboards.markup import Content, Plot, element
from perfkit.dashboards.widgets import card, chart, table
from perfkit.store.source import Source
from perfkit.units import number, plural

TIMELINE_RANKS, STRETCHES = 16, 2400


def timeline(source: Source, point: Any) -> Content:
    """From the series' traced run that is nearest to the point."""
    runs = source.runs
    runs = runs[(runs["series"] == point.series) & (runs["status"] != "failed")]
    order = np.lexsort((runs["origin"] != point.origin, (runs["ranks"] - point.ranks).abs()))
    numbers = runs["run"].tolist()
    if (nearest := next((at for at in order if source.has("timeline", numbers[at])), None)) is None:
        return None
    run = runs.iloc[nearest]
    spans = source.table("timeline", [run.run])
    title = f"Timeline on {plural(run.ranks, source.unit)}, {run.origin}"
    ranks = np.unique(spans["rank"])
    shown = ranks[np.linspace(0, len(ranks) - 1, min(len(ranks), TIMELINE_RANKS)).astype(int)]
    stretches = innermost(spans[spans["rank"].isin(shown)], STRETCHES // max(1, len(shown)))
    if stretches.empty:
        return None
    among = f" {len(shown)} evenly spaced ranks are shown." if len(shown) < len(ranks) else ""
    return chart(
        Plot(f"timeline-{point.name}", title, timeline_figure(stretches)),
        f"What each rank was doing, sampled where there is more than fits.{among}",
        wide=True,
    )


def profiled_lines(lines: pd.DataFrame, series: str, unit: str) -> Content:
    if (lines := lines[lines["series"] == series]).empty:
        return None
    parts = {"seconds": "Seconds", "python": "In Python", "native": "Native", "system": "System"}
    places = zip(lines["file"], lines["line"], strict=True)
    columns: dict[str, list[Content]] = {
        "Line": [element("span", f"{PurePath(f).name}:{n}", title=f) for f, n in places],
        "Code": [element("code", code.strip()[:200]) for code in lines["code"].fillna("")],
        **{heading: list(map(number, lines[part])) for part, heading in parts.items()},
    }
    return card(
        f"Hot lines on {plural(lines['ranks'].iloc[0], unit)}",
        table(columns, text=["Line", "Code"]),
        caption="Scalene's samples, as a mean over ranks, from a run that is not in the timings. "
        "It can charge an MPI call with the time of the line before.",
        wide=True,
    )

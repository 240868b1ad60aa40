"""A point's regions and ranks."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from perfkit.analysis.breakdown.ranks import (
    busiest_ranks,
    costliest_regions,
    group_size,
    message_matrix,
    outlying_ranks,
    step_spread,
    typical_run,
)
from perfkit.dashboards.figures import ranks as figures
from perfkit.dashboards.findings import Findings, at
from perfkit.dashboards.markup import Content, Plot
from perfkit.dashboards.sections.profiles import profiled_lines, timeline
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import chart, group
from perfkit.store.source import Source
from perfkit.units import plural

# The most that a figure holds, whatever the size of the run.
REGIONS, RANK_GROUPS, STEPS = 12, 64, 200


def ranks_and_regions(findings: Findings, view: View) -> Iterator[Content]:
    for point in findings.examined(view):
        details = findings.details(point.series)
        run = typical_run(at(details.study.runs, point))
        cards = [
            _by_region(findings, point, run),
            _by_rank(findings.source, point, run),
            timeline(details.study.source, point),
            profiled_lines(details.hot_lines, point.series, findings.unit),
        ]
        scale = f"{plural(point.ranks, findings.unit)}, {point.origin}"
        yield group(point.series, cards, aside=scale)


def _by_region(findings: Findings, point: Any, run: int) -> Iterator[Content]:
    regions = findings.details(point.series).study.regions
    if len(here := at(regions, point)) < 2:
        return
    series = findings.points_of(point.series)
    base = next(series[series["ranks"] == point.baseline].itertuples())
    shrink = point.baseline / point.ranks if point.kind == "strong" else 1
    regions = costliest_regions(here, at(regions, base), shrink)
    if len(regions) < 2:
        return
    costliest = regions.head(REGIONS)
    figure = figures.regions_figure(costliest, with_ideal=point.ranks > point.baseline)
    among = f"The costliest {REGIONS} of {len(regions):,}. " if len(regions) > REGIONS else ""
    yield chart(
        Plot(f"regions-{point.name}", "Regions by cost", figure),
        f"{among}Bars are means over ranks and runs, without the regions inside.",
    )

    timings = findings.source.table("timings", [run], ["rank", "region", "seconds"])
    if timings["rank"].max() > 0:
        size = group_size(point.ranks, RANK_GROUPS)
        cells = outlying_ranks(timings, list(costliest["region"]), point.ranks, size)
        yield chart(
            Plot(f"heat-map-{point.name}", "Rank by region", figures.heat_map(cells, size)),
            "Orange ranks spend longer there than the rest, in the median run."
            + (f" A cell shows the most unusual of {size} ranks." if size > 1 else ""),
        )


def _by_rank(source: Source, point: Any, run: int) -> Iterator[Content]:
    size = group_size(point.ranks, RANK_GROUPS)
    if len(ranks := source.table("ranks", [run])) > 1:
        figure = figures.ranks_figure(busiest_ranks(ranks, size), size)
        yield chart(
            Plot(f"ranks-{point.name}", "Time by rank", figure),
            (f"The busiest of every {size} ranks. " if size > 1 else "")
            + (_placement(ranks) if point.origin == "measured" else ""),
        )
    if len(messages := source.table("messages", [run])):
        figure = figures.messages_figure(message_matrix(messages, point.ranks, size), size)
        yield chart(
            Plot(f"messages-{point.name}", "Messages", figure),
            f"{messages['messages'].sum():,} point-to-point messages."
            + (f" A cell sums {size} by {size} ranks." if size > 1 else ""),
        )
    if (steps := source.table("steps", [run], ["step", "seconds"]))["step"].nunique() > 1:
        figure = figures.steps_figure(step_spread(steps, STEPS))
        yield chart(Plot(f"steps-{point.name}", "Step times", figure), "In the median run.")


def _placement(ranks: pd.DataFrame) -> str:
    peak = ranks["peak_bytes"].max()
    memory = f" The largest rank peaked at {peak / 2**20:,.0f} MiB." if pd.notna(peak) else ""
    return f"They ran on {plural(ranks['host'].nunique(), 'hosts')}.{memory}"

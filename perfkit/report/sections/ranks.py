"""Charts of one point's regions and ranks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from perfkit.report.document import Chart, Content, Group
from perfkit.report.figures import ranks as figures
from perfkit.report.view import View
from perfkit.study import POINT, Study
from perfkit.units import duration, plural, size

SHOWN_REGIONS = 12


def content(study: Study, view: View) -> Iterator[Content]:
    for point in view.examined(study):
        shown = view.shown(study)
        shown = shown if point.series in shown.series else study.only(point.series)
        aside = f"{plural(point.ranks, study.unit)}, {point.origin}"
        yield Group(point.series, _charts(shown, point, view.baseline), aside)


def _at(table: pd.DataFrame, point: Any) -> pd.DataFrame:
    return table[(table[POINT] == [point.series, point.ranks, point.origin]).all(axis=1)]


def _charts(study: Study, point: Any, baseline: int | None) -> Iterator[Chart]:
    regions = _at(study.costliest_regions(baseline=baseline), point)
    costliest, run = regions.head(SHOWN_REGIONS), _at(study.median_runs, point)["run"].iloc[0]
    if len(regions) > 1:
        among = f"The costliest {SHOWN_REGIONS} of {len(regions):,}. " * (
            len(regions) > SHOWN_REGIONS
        )
        figure = figures.regions_figure(costliest, with_ideal=point.ranks > point.baseline)
        caption = f"{among}Bars are means over ranks, without the regions inside."
        caption += " Whiskers are 90% intervals of emulation." * (point.origin == "emulated")
        yield Chart(f"regions-{point.name}", "Regions by cost", figure, caption)

    found = study.rank_profile(run, list(costliest["region"]))
    group, median = found.size, f"In run {run}, the median run."
    if found.outlying is not None:
        caption = f"{median} Orange ranks spend longer there than the rest."
        caption += f" A cell shows the most unusual of {group} ranks." * (group > 1)
        figure = figures.heat_map(found.outlying, group)
        yield Chart(f"heat-map-{point.name}", "Rank by region", figure, caption)
    if found.busiest is not None:
        slowest = found.busiest.nlargest(1, "useful").iloc[0]
        caption = f"{median} Rank {slowest['rank']} works longest outside MPI: "
        caption += f"{duration(slowest['useful'])}."
        caption += f" Each bar is the busiest of {group} ranks." * (group > 1)
        if point.origin == "measured":
            caption += f" The ranks ran on {plural(found.hosts, 'hosts')}."
            if pd.notna(found.peak_bytes):
                caption += f" The largest peaked at {size(found.peak_bytes)}."
        figure = figures.ranks_figure(found.busiest, group, point.origin)
        yield Chart(f"ranks-{point.name}", "Time by rank", figure, caption)
    if found.traffic is not None:
        caption = f"{found.messages:,} point-to-point messages."
        caption += f" A cell sums {group} by {group} ranks." * (group > 1)
        figure = figures.messages_figure(found.traffic, group)
        yield Chart(f"messages-{point.name}", "Messages", figure, caption)
    if found.steps is not None:
        yield Chart(f"steps-{point.name}", "Step times", figures.steps_figure(found.steps), median)
    yield from _timeline(study, point, run)


def _timeline(study: Study, point: Any, median: int) -> Iterator[Chart]:
    """Of the median run, or else of the series' traced run that is nearest to the point."""
    runs = study.runs[(study.runs["series"] == point.series) & (study.runs["status"] != "failed")]
    keys = (
        runs["run"] != median,
        runs["origin"] != point.origin,
        (runs["ranks"] - point.ranks).abs(),
    )
    if (stretches := study.timeline(runs["run"].iloc[np.lexsort(keys)])) is None:
        return
    run, shown = runs[runs["run"] == stretches["run"].iloc[0]].iloc[0], stretches["rank"].nunique()
    which = "the median run" if run.run == median else "as the median run has no trace"
    caption = f"In run {run.run}, {which}, without startup. Sampled where there is more than fits."
    caption += f" {shown} evenly spaced ranks are shown." * int(shown < run.processes)
    title = f"Timeline on {plural(run.ranks, study.unit)}, {run.origin}"
    yield Chart(f"timeline-{point.name}", title, figures.timeline_figure(stretches), caption, True)

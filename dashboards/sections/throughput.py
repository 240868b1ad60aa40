"""Instances that ran side by side."""

from collections.abc import Iterator

from perfkit.analysis.throughput.score import as_they_finish, throughput
from perfkit.dashboards.figures.throughput import instances_figure, throughput_figure
from perfkit.dashboards.findings import MOST_SERIES, Findings
from perfkit.dashboards.markup import Content, Plot
from perfkit.dashboards.view import View
from perfkit.dashboards.widgets import chart, group
from perfkit.units import number, plural


def instances(findings: Findings, view: View) -> Iterator[Content]:
    """The instances of each series' latest run that has any."""
    runs = findings.study.runs
    table = findings.source.table("instances", runs["run"])
    runs = runs[runs["run"].isin(table["run"])]
    runs = runs[runs["series"] == view.series] if view.series else runs
    for series, run in runs.groupby("series", sort=False)["run"].last().head(MOST_SERIES).items():
        rows = table[table["run"] == run].astype({"counted": bool})
        if rows["stop"].isna().all():
            continue
        late = rows["reason"].astype(str).str.endswith("after throughput peaked")
        minutes = rows["stop"].max() > 600
        spans = instances_figure(rows, minutes)
        rates = throughput_figure(as_they_finish(rows[rows["counted"] | late]), minutes)
        charts = [
            chart(Plot(f"instances-{series}", "Instances over time", spans)),
            chart(
                Plot(f"throughput-{series}", "Throughput as they finish", rates),
                "What the throughput would be, had the run ended with that instance.",
            ),
        ]
        aside = f"{rows['counted'].sum():,} of {plural(len(rows), 'instances')} count"
        for rate in throughput(rows)["models_per_minute"]:
            aside += f": {number(rate)} per minute"
        yield group(str(series), charts, aside=aside)

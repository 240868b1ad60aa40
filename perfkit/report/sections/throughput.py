"""Instances that ran side by side."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from perfkit.ensemble.rates import as_they_finish
from perfkit.frames import rows
from perfkit.redaction import redact
from perfkit.report.document import (
    Card,
    Chart,
    Content,
    Group,
    KeyFigures,
    Table,
    Text,
    column,
    words,
)
from perfkit.report.figures.throughput import instances_figure, throughput_figure
from perfkit.report.view import View
from perfkit.report.wording.points import time_column
from perfkit.report.wording.throughput import trial_sentences
from perfkit.study import Study
from perfkit.units import number, plural

if TYPE_CHECKING:
    from perfkit.ensemble.mlperf import Score

SHOWN_INSTANCES = 32


def trials(study: Study, *, latest: bool) -> list[tuple[Any, pd.DataFrame]]:
    """Rows of `Study.throughput`, each with its instances: all, or each series' latest."""
    if (every := study.instances()).empty:
        return []
    table = study.throughput()
    every["reason"] = every["reason"].map(redact, na_action="ignore").astype(object)
    instances = dict(list(every.groupby("run")))
    table = table.drop_duplicates("series", keep="last") if latest else table
    return [(trial, instances[trial.run]) for trial in rows(table)]


def trial_cards(study: Study, *, latest: bool) -> Iterator[Card]:
    return (trial_card(*trial) for trial in trials(study, latest=latest))


def trial_card(trial: Any, instances: pd.DataFrame) -> Card:
    first, *others = trial_sentences(trial, instances)
    figures = {"per minute": trial.models_per_minute, "slowdown": trial.slowdown}
    known = KeyFigures({name: number(value) for name, value in figures.items() if pd.notna(value)})
    return Card(trial.series, [known, Text(first, "headline"), map(Text, others)], "", trial.series)


def content(study: Study, view: View) -> Iterator[Content]:
    for trial, instances in trials(study if not view.series else view.shown(study), latest=True):
        if view.charts and instances["stop"].notna().any():
            counted = f"{trial.models:,} of {plural(len(instances), 'instances')} count"
            yield Group(trial.series, _charts(trial.series, instances), counted)
        yield instances_table(instances)


def _charts(series: str, instances: pd.DataFrame) -> Iterator[Chart]:
    minutes = instances["stop"].max() > 600
    yield Chart(f"instances-{series}", "Instances over time", instances_figure(instances, minutes))
    finished = as_they_finish(instances[instances["counted"] | instances["late"].eq(True)])
    caption = "What the throughput would be, had the run ended with that instance."
    figure = throughput_figure(finished, minutes)
    yield Chart(f"throughput-{series}", "Throughput as they finish", figure, caption)


def instances_table(instances: pd.DataFrame) -> Table:
    worst = instances.sort_values(["counted", "seconds"], ascending=[True, False])
    worst = worst.head(SHOWN_INSTANCES).sort_index()
    numbers = {"Instance": "instance", "Job": "job", "Seed": "seed", "Run": "own_run"}
    columns = [
        *(
            column(
                h,
                worst[name].astype(object).where(worst[name].notna(), None),
                lambda n: str(int(n)),
            )
            for h, name in numbers.items()
        ),
        column("Start, ms", (1000 * worst["start"]).round(2)),
        time_column(worst),
        column("Slowdown", worst["slowdown"]),
        words("Not counted", worst["reason"].fillna("")),
    ]
    title = f"The worst {len(worst)} of {len(instances):,} instances" * (
        len(worst) < len(instances)
    )
    return Table(title, columns, list(worst["series"]))


def dropped_table(score: "Score") -> Table:
    dropped = score.instances[~score.instances["counted"]]
    return Table("", [words("Dropped", dropped["file"]), words("Reason", dropped["reason"])])


def data(study: Study, view: View) -> dict[str, Any]:
    return {"throughput": [trial_data(*trial) for trial in trials(study, latest=False)]}


def trial_data(trial: Any, instances: pd.DataFrame) -> dict[str, Any]:
    listed = instances.drop(columns=["run", "series", "alone", "late"]).to_dict("records")
    return {**trial._asdict(), "instances": listed}

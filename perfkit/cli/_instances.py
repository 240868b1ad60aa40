"""The trials of `perfkit throughput`, as text or for JSON."""

from collections.abc import Sequence
from typing import Any

import click

from perfkit.analysis.throughput.instances import Trial
from perfkit.cli._output import print_paragraph, print_table, printable
from perfkit.units import number

SHOWN_INSTANCES = 32


def print_trials(trials: Sequence[Trial]) -> None:
    """Each in a few sentences, and the last one's instances."""
    for trial in trials:
        click.secho(f"\n{printable(trial.series)}", bold=True)
        for sentence in trial.sentences():
            print_paragraph(sentence)
    if not trials:
        return
    rows = trials[-1].instances
    worst = rows.sort_values(["counted", "seconds"], ascending=[True, False]).head(SHOWN_INSTANCES)
    worst = worst.sort_index().rename(columns={"own_run": "run"})
    columns = {name: list(map(str, worst[name])) for name in ("instance", "job", "seed", "run")}
    columns["start, ms"] = [number(round(1000 * start, 2)) for start in worst["start"]]
    columns |= {name: list(map(number, worst[name])) for name in ("seconds", "slowdown")}
    if not rows["counted"].all():
        columns["not counted"] = list(worst["reason"].fillna(""))
    click.echo()
    print_table(columns, left=["not counted"])
    if len(rows) > len(worst):
        click.echo(f"These are the worst {len(worst)} of {len(rows):,}; --json has them all.")


def as_json(trial: Trial) -> dict[str, Any]:
    return {**vars(trial), "instances": trial.instances.to_dict("records")}

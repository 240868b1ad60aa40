"""A study's stored traces, replayed on other machines."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from perfkit.analysis.matching import match
from perfkit.analysis.replay.limits import NotReplayableError
from perfkit.analysis.replay.machine import IDEAL, Machine
from perfkit.analysis.replay.replay import Replay
from perfkit.analysis.scaling import POINT, in_order
from perfkit.analysis.units import counting
from perfkit.errors import PerfkitError
from perfkit.store.schema import Run
from perfkit.store.source import Source


def what_if(source: Source, machines: Sequence[Machine], per_node: int | None) -> pd.DataFrame:
    """One row per traced point and machine: its `seconds` as stored, and `replayed`."""
    runs = [run for run in source.records if run.status == "ok" and source.has("events", run.run)]
    if not runs:
        raise PerfkitError(
            f"{source.name} has no whole trace to replay. Sweep it with --trace or --emulate."
        )
    for machine in machines:
        machine.per_node(max(run.ranks for run in runs), per_node)
    rows = pd.DataFrame(row for run in runs for row in _replayed(source, run, machines, per_node))
    return in_order(rows.groupby([*POINT, "machine"], sort=False).median().reset_index())


def _replayed(
    source: Source, run: Run, machines: Sequence[Machine], per_node: int | None
) -> Iterator[dict[str, Any]]:
    try:
        replay = Replay(match(source.table("events", [run.run])))
    except NotReplayableError as error:
        raise PerfkitError(f"{run.series}, {counting(run.ranks, 'ranks')}: {error}") from None
    ranks = source.table("ranks", [run.run])
    busy = int(ranks.groupby("host")["cores"].nunique().max())
    for machine in machines:
        if machine is IDEAL:
            replayed = replay.seconds(IDEAL)
        else:
            scale = machine.work_scale(machine.per_node(run.ranks, per_node) * run.threads, busy)
            replayed = replay.seconds(machine, per_node, scale / (run.work_scale or 1))
        point = {name: getattr(run, name) for name in POINT}
        yield point | {
            "machine": machine.name,
            "seconds": ranks["seconds"].max(),
            "replayed": replayed,
        }

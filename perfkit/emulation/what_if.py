"""A study's stored traces, replayed on other machines."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from perfkit.analysis.scaling.points import POINT, UNCALIBRATED, in_order
from perfkit.analysis.trace.matching import match
from perfkit.emulation import uncertainty
from perfkit.emulation.machine import IDEAL, Machine, find_machine
from perfkit.emulation.replay import Replay
from perfkit.errors import NotReplayableError, PerfkitError
from perfkit.store.schema import Run
from perfkit.store.source import Source
from perfkit.units import plural


def what_if(source: Source, names: Sequence[str], per_node: int | None) -> pd.DataFrame:
    """One row per traced point and machine: its `seconds` as stored, and `emulated_seconds`
    with their interval from `low` to `high`."""
    machines = {name: IDEAL if name == IDEAL.name else find_machine(name) for name in names}
    runs = [run for run in source.records if run.status == "ok" and source.has("events", run.run)]
    if not runs:
        raise PerfkitError(
            f"{source.name} has no whole trace to replay. Sweep it with --trace or --emulate."
        )
    rows = pd.DataFrame(row for run in runs for row in _replayed(source, run, machines, per_node))
    return in_order(rows.groupby([*POINT, "machine"], sort=False).median().reset_index())


def _replayed(
    source: Source, run: Run, machines: Mapping[str, Machine], per_node: int | None
) -> Iterator[dict[str, Any]]:
    try:
        replay = Replay(match(events := source.table("events", [run.run])))
    except NotReplayableError as error:
        raise PerfkitError(f"{run.series}, {plural(run.ranks, 'ranks')}: {error}") from None
    ranks = source.table("ranks", [run.run])
    busy = int(ranks.groupby("host")["cores"].nunique().max())
    count = len(ranks)
    own = uncertainty.OWN_CORES
    if run.origin == "emulated":
        own = (
            run.low_factor or UNCALIBRATED["low_factor"],
            run.high_factor or UNCALIBRATED["high_factor"],
        )
    for name, machine in machines.items():
        if machine is IDEAL:
            replayed = ideal = replay.seconds(IDEAL)
            contention = 1.0, 1.0
        else:
            fitting = max(1, machine.cores_per_node // run.threads)
            ranks_there = machine.per_node(count, per_node or fitting)
            scale = machine.work_scale(ranks_there * run.threads, busy * run.threads)
            replayed = replay.seconds(machine, ranks_there, scale := scale / (run.work_scale or 1))
            ideal = replay.seconds(IDEAL, scale=scale)
            contention = machine.contention_range(ranks_there * run.threads, busy * run.threads)
        work = own[0] * contention[0], own[1] * contention[1]
        low, high = uncertainty.interval(ideal / replayed, uncertainty.cpu_share(events), work)
        point = {column: getattr(run, column) for column in POINT}
        yield point | {
            "machine": name,
            "seconds": ranks["seconds"].max(),
            "emulated_seconds": replayed,
            "low": replayed * low,
            "high": replayed * high,
        }

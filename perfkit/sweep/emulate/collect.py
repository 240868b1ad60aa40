"""Turns a run whose ranks shared cores into an emulated one."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import numpy as np

from perfkit.emulation.machine import Machine
from perfkit.errors import PerfkitError
from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.schema import Run
from perfkit.sweep.collect.raw import RawRank
from perfkit.sweep.emulate.retime import retime
from perfkit.sweep.launch.files import Launch, Outcome

_JOINT_IO = [
    number
    for number, (name, kind, _) in enumerate(FUNCTIONS)
    if kind == "FILE_IO" and any(word in name for word in ("_all", "_ordered", "open", "close"))
]
NOTABLE = 0.02  # of the run time


def emulate(run: Run, launch: Launch, outcome: Outcome, ranks: Sequence[RawRank]) -> float:
    """Retime the ranks' records, and return the wall time."""
    assert launch.emulation
    _require_whole(launch, outcome, ranks)
    machine, per_node = Machine.of(launch.emulation["machine"]), launch.emulation["per_node"]
    launching = outcome.wall_seconds - max(r.facts["end"] - r.facts["start"] for r in ranks)
    retime(ranks, machine, per_node)

    vars(run).update(launch.emulation["record"])
    run.nodes = ceil(run.ranks / per_node)
    run.cores = run.ranks if run.nodes == 1 else run.nodes * machine.cores_per_node
    run.warnings += _doubts(ranks)
    return float(max(0, launching) + max(rank.facts["end"] for rank in ranks))


def _require_whole(launch: Launch, outcome: Outcome, ranks: Sequence[RawRank]) -> None:
    capacity = int(launch.environment["PERFKIT_TRACE"])
    if outcome.unmeasured:
        raise PerfkitError(f"Emulation needs a record of every MPI call, but {outcome.unmeasured}.")
    for rank in ranks:
        if not (rank.mpi and rank.mpi.head["finalize_start"]):
            raise PerfkitError(
                f"Rank {rank.rank} was not seen to call MPI_Init and MPI_Finalize, so there is "
                "nothing to replay. Emulate a program that links MPI dynamically and calls both."
            )
        spans = len(rank.python.spans()) if rank.python else 0
        if rank.mpi.head["lost_events"] or spans >= capacity:
            needed = max(spans, rank.mpi.head["events"] + rank.mpi.head["lost_events"])
            raise PerfkitError(
                f"Rank {rank.rank} made at least {needed:,} events, and its trace holds "
                f"{capacity:,}. Emulate fewer steps, or raise --trace-events."
            )


def _doubts(ranks: Sequence[RawRank]) -> Iterator[str]:
    records: Any = [rank.mpi for rank in ranks]
    joint = sum(r.totals["ns"][np.isin(r.totals["function"], _JOINT_IO)].sum() for r in records)
    if joint > NOTABLE * sum(r.head["finalize_start"] - r.head["init_end"] for r in records):
        yield (
            "Collective MPI-IO lasts as it did while the ranks shared cores, waits for each other "
            "included, so this emulated I/O time is too long."
        )

"""Turns a run whose ranks shared cores into an emulated one."""

from collections.abc import Iterator, Sequence
from math import ceil

import numpy as np

from perfkit.emulation.machine import Machine
from perfkit.emulation.retime import retime
from perfkit.errors import PerfkitError
from perfkit.record.interposer.functions import FUNCTIONS
from perfkit.store.records import Process, Rank
from perfkit.store.schema import Run
from perfkit.sweep.launch.files import Launch, Outcome

_JOINT_IO = [
    number
    for number, (name, kind, _) in enumerate(FUNCTIONS)
    if kind == "FILE_IO" and any(word in name for word in ("_all", "_ordered", "open", "close"))
]
NOTABLE = 0.02  # of the run time


def emulate(run: Run, launch: Launch, outcome: Outcome, ranks: Sequence[Rank]) -> list[Rank]:
    """The ranks' records on the described machine. The run gets its wall time and nodes there."""
    assert launch.emulation
    _require_whole(launch, outcome, ranks)
    machine, per_node = Machine.of(launch.emulation["machine"]), launch.emulation["per_node"]
    launching = outcome.wall_seconds - max(r.facts["end"] - r.facts["start"] for r in ranks)
    retimed = retime(ranks, machine, per_node)

    vars(run).update(launch.emulation["record"])
    run.nodes = ceil(run.ranks / per_node)
    run.cores = run.ranks if run.nodes == 1 else run.nodes * machine.cores_per_node
    run.wall_seconds = max(0, launching) + max(rank.facts["end"] for rank in retimed)
    run.warnings += _warnings([rank.processes[0] for rank in retimed])
    return retimed


def _require_whole(launch: Launch, outcome: Outcome, ranks: Sequence[Rank]) -> None:
    capacity = int(launch.environment["PERFKIT_TRACE"])
    if outcome.unmeasured:
        raise PerfkitError(f"Emulation needs a record of every MPI call, but {outcome.unmeasured}.")
    for rank in ranks:
        if not (rank.uses_mpi and rank.processes[0].head["finalize_end"]):
            raise PerfkitError(
                f"Rank {rank.number} was not seen to call MPI_Init and MPI_Finalize, so there is "
                "nothing to replay. Emulate a program that links MPI dynamically and calls both."
            )
        if len(rank.processes) > 1:
            raise PerfkitError(
                "The command runs several MPI programs, and emulation replays one. "
                "Sweep each by itself."
            )
        head, spans = rank.processes[0].head, len(rank.processes[0].spans())
        if head["lost_events"] or spans >= capacity:
            needed = max(spans, head["events"] + head["lost_events"])
            raise PerfkitError(
                f"Rank {rank.number} made at least {needed:,} events, and its trace holds "
                f"{capacity:,}. Emulate fewer steps, or raise --trace-events."
            )


def _warnings(processes: Sequence[Process]) -> Iterator[str]:
    joint = sum(
        p.moments["end"].mpi[np.isin(p.call_sites[:, 1], _JOINT_IO), 2].sum() for p in processes
    )
    if joint / 1e9 > NOTABLE * sum(process.moments["end"].time for process in processes):
        yield (
            "Collective MPI-IO lasts as it did while the ranks shared cores, waits for each other "
            "included, so this emulated I/O time is too long."
        )

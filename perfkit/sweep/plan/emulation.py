"""Which points are emulated, and how."""

from dataclasses import asdict, dataclass
from math import ceil
from pathlib import Path
from typing import Any

from perfkit.emulation.machine import DEFAULT, Machine, find_machine
from perfkit.errors import PerfkitError
from perfkit.sweep.machine import (
    allocated_cores,
    allocated_nodes,
    available_memory,
    usable_cores,
    whole_cores,
)
from perfkit.sweep.plan.options import Plan

EVENTS = 16_000_000  # by default, the most that all ranks keep together
EVENT_BYTES = 800  # of memory, while they are replayed
SCHEDULER_FIGURES = Path("/proc/self/schedstat")


@dataclass(frozen=True)
class Emulation:
    machine: Machine
    ranks: int
    per_node: int

    @property
    def nodes(self) -> int:
        return ceil(self.ranks / self.per_node)

    def launch_settings(self, plan: Plan) -> tuple[dict[str, str], dict[str, Any]]:
        """What the ranks' environment gains, and what collecting them needs to know."""
        cores = min(self.ranks, whole_cores())
        scale = self.machine.work_scale(self.per_node, cores)
        sharing = ceil(self.ranks / cores)
        events = min(EVENTS, available_memory() // EVENT_BYTES)
        environment = {
            "PERFKIT_EMULATE": f"{round(scale * 1e6)} {sharing}",
            "PERFKIT_TRACE": str(plan.trace_events or max(1, events // self.ranks)),
            "OMPI_MCA_mpi_yield_when_idle": "1",
        }
        record = {"machine": self.machine.name, "work_scale": scale, "ranks_per_core": sharing}
        return environment, {**asdict(self), "record": record, "timeline": plan.trace}


def emulation_of(plan: Plan, ranks: int, nodes: int | None, threads: int) -> Emulation | None:
    """On a named machine all points are emulated: one measured here would not belong with them."""
    if not (plan.machine or plan.emulate):
        return None
    cores = sum(allocated_cores()) or usable_cores()
    fits = ranks * threads <= cores and (nodes or 1) <= max(1, allocated_nodes())
    if fits and not plan.machine:
        return None
    for wrong, cause in (
        (plan.launcher != "local", "runs on this machine. Leave out --launcher"),
        (threads > 1, "cannot tell how well a rank's threads scale. Give --threads 1"),
        (
            plan.time_regex,
            "cannot use the program's own timer, which runs on while ranks share a core. "
            "Leave out --time-regex",
        ),
        (
            not SCHEDULER_FIGURES.exists(),
            f"needs Linux with {SCHEDULER_FIGURES}, to tell sleep from waiting for a core. "
            "Use another machine",
        ),
    ):
        if wrong:
            raise PerfkitError(f"Emulation {cause}.")
    machine = find_machine(plan.machine or DEFAULT)
    return Emulation(machine, ranks, machine.per_node(ranks, plan.ranks_per_node))

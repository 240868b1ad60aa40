"""Which job, nodes and cores each instance gets."""

import math
from dataclasses import dataclass

from perfkit.errors import PerfkitError
from perfkit.sweep import machine
from perfkit.sweep.launch.job_script import node_sizes
from perfkit.sweep.plan.points import Point
from perfkit.units import plural

MOST_RANKS_PER_CORE = 32


@dataclass(frozen=True)
class Slot:
    job: int
    nodes: list[int]
    """Positions among the nodes of its allocation."""
    first_core: int | None
    """None where instances must share cores, and the system's scheduler places their ranks."""
    place: int
    """How many instances of its job come before it on its nodes."""


def assign_slots(point: Point, instances: int, jobs: int, as_jobs: bool) -> tuple[list[Slot], int]:
    """A slot for each instance, and the ranks that one has on a node."""
    sizes = [instances // jobs + (job < instances % jobs) for job in range(jobs)]
    if not as_jobs and machine.allocated_nodes() <= 1:
        return _on_one_machine(point, sizes), point.ranks
    cores = node_sizes(point.plan) if as_jobs else machine.allocated_cores()
    room = point.plan.ranks_per_node or (
        max(1, min(cores) // point.threads) if cores else sizes[0] * point.ranks
    )
    if cores and room * point.threads > max(cores):
        raise PerfkitError(
            f"{plural(room, 'ranks')} on a node need {room * point.threads} cores, and a node "
            f"has {max(cores)}. Lower --ranks-per-node or --threads."
        )
    slots = on_nodes(point.ranks, point.threads, sizes, room, as_jobs, point.plan.exclusive)

    if as_jobs and not point.plan.exclusive:
        unit, needed, have = "cores", instances * point.ranks * point.threads, sum(cores)
    else:
        unit, have = "nodes", len(cores)
        needed = len({(slot.job, node) for slot in slots for node in slot.nodes})
    if cores and needed > have:
        sharing = ", or let jobs share nodes with --no-exclusive" * (as_jobs and unit == "nodes")
        raise PerfkitError(
            f"{plural(instances, 'instances')} in {plural(jobs, 'jobs')} need {needed:,} "
            f"{unit} at once, and the {'partition' if as_jobs else 'allocation'} has {have:,}. "
            f"Use fewer{sharing}."
        )
    return slots, min(room, point.ranks)


def on_nodes(
    ranks: int, threads: int, sizes: list[int], room: int, as_jobs: bool, exclusive: bool
) -> list[Slot]:
    """Fill nodes that hold `room` ranks. An instance takes part of one node, or whole nodes."""
    side_by_side, span = max(1, room // ranks), math.ceil(ranks / room)
    width = min(room, ranks) * threads
    slots: list[Slot] = []
    for job, size in enumerate(sizes):
        base = slots[-1].nodes[-1] + 1 if slots and not as_jobs else 0
        # Slurm may put two jobs on a node, and confine neither to its cores.
        before = len(slots) if as_jobs and not exclusive else 0
        for group, place in (divmod(index, side_by_side) for index in range(size)):
            nodes = [base + group * span + node for node in range(span)]
            slots.append(Slot(job, nodes, (before + place) * width, place))
    return slots


def _on_one_machine(point: Point, sizes: list[int]) -> list[Slot]:
    cores = sum(machine.allocated_cores()) or machine.usable_cores()
    width = point.ranks * point.threads
    if (point.nodes or 1) > 1:
        raise PerfkitError(
            f"An instance takes {point.nodes} nodes, and this is one machine. "
            "Add --launcher slurm, or leave out --ranks-per-node."
        )
    if sum(sizes) * point.ranks > MOST_RANKS_PER_CORE * cores:
        raise PerfkitError(
            f"{sum(sizes) * point.ranks:,} ranks would swamp {plural(cores, 'cores')}, which "
            f"take {MOST_RANKS_PER_CORE * cores} at most. Use fewer instances, or --launcher slurm."
        )
    places = [(job, place) for job, size in enumerate(sizes) for place in range(size)]
    fits = len(places) * width <= cores
    return [
        Slot(job, [0], index * width if fits else None, place)
        for index, (job, place) in enumerate(places)
    ]

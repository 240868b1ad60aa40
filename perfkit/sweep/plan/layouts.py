"""The ways to fill a node with ranks and threads."""

from dataclasses import replace

from perfkit.errors import PerfkitError
from perfkit.sweep.plan.options import Plan


def layout_plans(plan: Plan) -> list[Plan]:
    """For `--cores`, one plan for each layout. Any other plan stands for itself."""
    if not plan.cores:
        return [plan]
    if plan.ranks or plan.ranks_per_node:
        raise PerfkitError("--cores chooses the ranks. Leave out --ranks and --ranks-per-node.")
    if len(plan.cores) > 1 and max(plan.nodes, default=1) > 1:
        raise PerfkitError("On several nodes, give --cores one count: that of a node.")
    for threads in plan.threads:
        if all(cores % threads for cores in plan.cores):
            raise PerfkitError(
                f"Ranks of {threads} threads cannot fill {max(plan.cores)} cores. Give --threads "
                "counts that divide --cores, or leave it out to try them all."
            )
    return [
        replace(plan, nodes=plan.nodes or (1,), ranks_per_node=cores // count, threads=(count,))
        for count in plan.threads
        for cores in plan.cores
        if cores % count == 0
    ]

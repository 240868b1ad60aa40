"""The batch script of one run, and the most that a sweep's jobs can cost."""

import math
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.redaction import redact_all
from perfkit.sweep.allocation import NODE_SIZE, slurm_node_size
from perfkit.sweep.launch.files import Launch
from perfkit.sweep.launch.process import python_module
from perfkit.sweep.launch.slurm_commands import clusters_in
from perfkit.sweep.plan.options import Plan
from perfkit.sweep.plan.points import Point

DEFAULT_MINUTES = 60
CHOOSES_THREADS = re.compile("--hint|--threads-per-core|--ntasks-per-core|--extra-node-info|-B")
SPARE_MINUTES = 2  # beyond --timeout, for set-up and for ending the ranks


def job_script(
    point: Point,
    launch: Launch,
    scratch: Path,
    body: str = "perfkit.sweep.launch.execute",
    after: Sequence[str] = (),
) -> str:
    """It starts only once the jobs with the ids in `after` have ended."""
    plan = point.plan
    options = {
        "nodes": point.nodes,
        "ntasks": point.ranks,
        "ntasks-per-node": plan.ranks_per_node and min(plan.ranks_per_node, point.ranks),
        "cpus-per-task": point.threads,
        "gpus-per-node": plan.gpus_per_node,
        "account": plan.account,
        "partition": plan.partition,
        "time": minutes(plan),
    }
    for extra in plan.sbatch:
        if not extra.startswith("-") or not extra.isprintable():
            raise PerfkitError(
                f"--sbatch {extra!r} is not one option. Write as in --sbatch=--qos=debug."
            )
        if extra.split("=")[0].split()[0] in ("-t", "--time", "-a", "--array"):
            raise PerfkitError(
                f"--sbatch {extra} would hide the sweep's cost. Use --time-limit or --repeat."
            )
    directives = [
        *(f"--{name}={shlex.quote(str(value))}" for name, value in options.items() if value),
        *(["--exclusive"] if plan.exclusive else []),
        *([] if any(map(CHOOSES_THREADS.match, plan.sbatch)) else ["--hint=nomultithread"]),
        *plan.sbatch,
    ]
    if after:  # the last such line counts, so it repeats any of the user's
        found = (re.fullmatch(r"(?:--dependency[= ]|-d ?)(\S+)", extra) for extra in plan.sbatch)
        conditions = [match[1] for match in found if match][-1:]
        directives.append(f"--dependency={','.join([*conditions, ':'.join(['afterany', *after])])}")
    shown = shlex.join(redact_all(launch.command)).encode("unicode_escape").decode()
    start = [plan.python, "-P", "-m", body] if plan.python else python_module(body)
    lines = [
        "#!/bin/bash",
        *(f"#SBATCH {directive}" for directive in directives),
        f"cd {shlex.quote(os.getcwd())} || exit",
        *(["set -e", *plan.setup] if plan.setup else []),
        *([_same_release(plan.python)] if plan.python else []),
        "# Builds the interposer for the MPI that is now loaded, and launches on each rank:",
        f"#   {shown}",
        f"exec {shlex.join([*start, str(scratch)])}",
    ]
    return "\n".join(lines) + "\n"


def _same_release(python: str) -> str:
    """A line that ends the job unless that Python has this release, whose files must match."""
    release = version("perfkit")
    asked = shlex.join([python, "-P", "-m", "perfkit", "--version"])
    error = shlex.quote(f"error: --python {python} needs perfkit {release}. Install it there.")
    return f"{asked} | grep -qwF {release} || {{ echo {error}; exit 1; }}"


def minutes(plan: Plan) -> int:
    if plan.time_limit:
        return math.ceil(plan.time_limit / 60)
    if plan.timeout:
        return math.ceil(plan.timeout * (2 if plan.before else 1) / 60) + SPARE_MINUTES
    return DEFAULT_MINUTES


def greatest_cost(points: Sequence[Point]) -> str:
    """`points` has one entry for each job."""
    plan = points[0].plan
    sizes = node_sizes(plan)
    hours = [minutes(point.plan) / 60 for point in points]
    cores = [point.ranks * point.threads for point in points]
    costs = []
    if sizes or all(point.nodes for point in points):
        nodes = [p.nodes or math.ceil(p.ranks / max(1, min(sizes) // p.threads)) for p in points]
        costs.append(f"{sum(n * h for n, h in zip(nodes, hours, strict=True)):,.2f} node-hours")
        cores = [n * max(sizes) for n in nodes] if sizes and plan.exclusive else cores
    idle = "" if sizes or not plan.exclusive else ", plus any idle cores of the exclusive nodes"
    costs.append(f"{sum(c * h for c, h in zip(cores, hours, strict=True)):,.2f} core-hours{idle}")
    jobs = "1 job" if len(points) == 1 else f"{len(points):,} jobs"
    return f"{jobs} of up to {round(60 * max(hours))} min can cost at most {' or '.join(costs)}."


def node_sizes(plan: Plan) -> list[int]:
    """The cores of each node in the partition, where Slurm is there to ask."""
    try:
        asked = ["sinfo", "--noheader", "--Node", f"--format=%P {NODE_SIZE}"]
        if clusters := clusters_in("\n".join(f"#SBATCH {extra}" for extra in plan.sbatch)):
            asked.append(f"--clusters={clusters}")
        answer = subprocess.check_output(asked, text=True, stderr=subprocess.DEVNULL, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return []
    rows = [line.split(maxsplit=1) for line in answer.splitlines() if "CLUSTER: " not in line]
    wanted = plan.partition.split(",") if plan.partition else None
    return [
        slurm_node_size(size)[1]
        for name, size in rows
        if (name.rstrip("*") in wanted if wanted else name.endswith("*"))
    ]

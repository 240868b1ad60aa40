"""Measures a machine, by launching the benchmark as any program is launched."""

import json
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

from perfkit.emulation.machine import Machine
from perfkit.errors import PerfkitError
from perfkit.store.layout import Layout
from perfkit.sweep.collect.warnings import SHARED_CORES
from perfkit.sweep.machine import allocated_cores, usable_cores, whole_cores
from perfkit.sweep.plan.options import make_plan
from perfkit.sweep.progress import say
from perfkit.sweep.sweep import Sweep

COMMAND = [sys.executable, "-m", "perfkit.emulation.benchmark"]


def measure(options: Mapping[str, Any], against: Machine | None) -> Machine:
    """`options` are a sweep's. By default it takes this machine, or two nodes of its allocation."""
    if not find_spec("mpi4py"):
        raise PerfkitError("The benchmark needs mpi4py. Run pip install mpi4py.")
    if against and not against.benchmark_seconds:
        raise PerfkitError(
            f"{against.name} has no benchmark_seconds to compare with. Give --against a file that "
            "`perfkit machine` wrote."
        )
    if not {"ranks", "nodes"} & options.keys() and options.get("launcher") != "slurm":
        nodes = allocated_cores()[:2] or [min(usable_cores(), whole_cores())]
        options = {"nodes": len(nodes), "ranks_per_node": min(nodes), **options}
    folder = Path(f"perfkit-machine-{uuid4().hex[:8]}")  # here, since all nodes must see it
    plan = make_plan({**options, "command": COMMAND, "threads": 1, "out": str(folder)})
    sweep = Sweep([replace(plan, for_result=True)])
    if len(sweep.points) > 1:
        raise PerfkitError("The benchmark runs once. Give one value of each option.")
    [run] = sweep.run()
    if run.status != "ok":
        raise PerfkitError("The benchmark failed, as shown above. Check the launch options.")
    described = json.loads((Layout(folder).results(run.run) / "machine.json").read_text())
    shutil.rmtree(folder)
    if not described["inside"] or SHARED_CORES in run.warnings:
        raise PerfkitError("The benchmark needs two ranks on a node, and a core for each rank.")
    for warning in run.warnings:
        say(f"warning: {warning}")
    if against and against.benchmark_seconds:
        described["core_speed"] = against.benchmark_seconds / described["benchmark_seconds"]
    return Machine.of({"name": "measured", **described})

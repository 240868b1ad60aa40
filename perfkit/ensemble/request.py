"""What the user asked of `perfkit throughput`, beyond the plan of one instance."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec

from perfkit.ensemble.slots import Slot
from perfkit.ensemble.staging.archives import is_archive
from perfkit.ensemble.trial import OWN_VALUES
from perfkit.errors import PerfkitError
from perfkit.sweep.launch.job_script import minutes
from perfkit.sweep.plan.inputs import decks
from perfkit.sweep.plan.options import Plan
from perfkit.sweep.plan.parameters import SCALE, placeholders
from perfkit.sweep.plan.points import Point, expand

START_TIMEOUT = 600.0


@dataclass(frozen=True)
class Request:
    instances: int
    jobs: int = 1
    seed: int = 0
    start_timeout: float | None = None
    stage: dict[str, list[str]] = field(default_factory=dict)
    """The paths on shared storage that each name's copy is made of."""
    local: str | None = None
    full: bool = False

    def __post_init__(self) -> None:
        if self.instances < 2:
            raise PerfkitError("Give 2 or more --instances. `perfkit run` runs a single one.")
        if self.jobs > self.instances:
            raise PerfkitError(
                f"{self.jobs} jobs cannot share {self.instances} instances. --instances counts "
                "those of all jobs: raise it."
            )
        if self.local and not self.stage:
            raise PerfkitError("--local is where data is staged. Give --stage too.")
        if self.stage and not find_spec("mpi4py"):
            raise PerfkitError("--stage broadcasts over MPI. Run pip install mpi4py.")

    def point(self, plan: Plan) -> Point:
        """What every instance runs, with the placeholders that differ between them still open."""
        for name in set(plan.set) & {*OWN_VALUES, *self.stage}:
            remedy = "Use --seed for the first seed" if name == "seed" else "Leave it out of --set"
            raise PerfkitError(f"Each instance gets its own {name}. {remedy}.")
        if plan.launcher == "none":
            raise PerfkitError(
                "Instances need a launcher. Give their cores with --threads instead."
            )
        if plan.emulate or plan.machine:
            raise PerfkitError("Throughput is measured, never emulated. Leave emulation out.")
        plan = replace(plan, ranks=plan.ranks or (() if plan.nodes else (1,)), per_rank=True)
        plan = replace(plan, strong=not plan.weak)  # it has one size
        if plan.workload:
            sources = {name: (f"'{paths[0]}'",) for name, paths in self.stage.items()}
            as_it_is = all(not is_archive(p) and not more for p, *more in self.stage.values())
            plan = replace(plan, set={**plan.set, **sources}, checked=as_it_is)
        elif self.full:
            raise PerfkitError("--full is for workloads, and a command runs in full. Leave it out.")
        else:
            settings = [str(value) for values in plan.set.values() for value in values]
            texts = [
                *plan.command,
                plan.before or "",
                *settings,
                *decks(plan.input, plan.command).values(),
            ]
            for name in set(self.stage).difference(*map(placeholders, texts)):
                raise PerfkitError(
                    f"The staged {name} is never used. Put {{{name}}} in the command, where it "
                    "takes the data's path."
                )
        point, *others = expand(plan)
        if others:
            raise PerfkitError("`throughput` takes one value of each option. Run it once for each.")
        return point

    def require_hosts(self, plan: Plan, slots: Sequence[Slot]) -> None:
        spread = any(slot.nodes != slots[0].nodes for slot in slots)
        if spread and plan.mpiexec and "hosts" not in placeholders(plan.mpiexec):
            raise PerfkitError(
                "Instances must go to different nodes, so --mpiexec needs {hosts}, as in "
                "'srun --exact -N {nodes} -w {hosts} -n {ranks}'."
            )

    def longest_wait(self, plan: Plan) -> float:
        """How long a job waits for the others: never, by default, most of its time limit."""
        limit = 30 * minutes(plan) if plan.time_limit else START_TIMEOUT
        return self.start_timeout or min(START_TIMEOUT, limit, plan.timeout or START_TIMEOUT)


def read_stage(given: Iterable[str]) -> dict[str, list[str]]:
    stage: dict[str, list[str]] = {}
    for text in given:
        name, _, path = text.partition("=")
        if not path or not re.fullmatch(r"[A-Za-z_]\w*", name) or name in (*SCALE, *OWN_VALUES):
            raise PerfkitError(
                f"--stage {text} does not name the data. Write as in --stage data=set.tar.gz."
            )
        path = os.path.abspath(os.path.expanduser(path))
        if not os.access(path, os.R_OK):
            raise PerfkitError(f"The --stage {path} cannot be read. Check its path.")
        stage.setdefault(name, []).append(path)
    return stage

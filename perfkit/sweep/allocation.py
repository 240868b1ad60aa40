"""The nodes of the batch job that this process is in, under Flux, Slurm, PBS or LSF."""

import functools
import os
import subprocess
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.record.placement import slurm_counts


@dataclass(frozen=True)
class Allocation:
    scheduler: str
    cpus: list[int]
    """On each node, as the scheduler counts them. Slurm's may be hardware threads."""
    named: tuple[str, ...] = ()

    def hosts(self) -> list[str]:
        if self.scheduler == "Slurm":
            return _answer("scontrol", "show", "hostnames").split()
        if self.scheduler == "Flux":
            return _answer("flux", "hostlist", "--expand", "instance").split()
        return list(self.named)

    def cores(self) -> list[int]:
        """On each node, with a core's hardware threads counted as one."""
        if self.scheduler != "Slurm":
            return self.cpus
        nodes = f"--nodes={os.environ.get('SLURM_JOB_NODELIST', '')}"
        try:
            cpus, cores = slurm_node_size(_answer("sinfo", "-hN", nodes, f"-o{NODE_SIZE}"))
        except (PerfkitError, ValueError):
            return self.cpus
        if os.environ.get("SLURM_THREADS_PER_CORE") == "1":  # then Slurm may have counted cores
            return [min(count, cores) for count in self.cpus]
        return [-(-count * cores // cpus) for count in self.cpus]


NODE_SIZE = "%c %X %Y"
"""How to ask sinfo for a node's processors, its sockets and the cores of each."""


def slurm_node_size(answer: str) -> tuple[int, int]:
    """Its processors and its cores."""
    cpus, sockets, each = (int(word.rstrip("+")) for word in answer.split()[:3])
    return cpus, min(cpus, sockets * each)


def allocation(cores_here: Callable[[], int]) -> Allocation | None:
    """Flux comes first, since it may itself run in another scheduler's job."""
    variable = os.environ.get
    if variable("FLUX_URI"):
        return _flux()
    if variable("SLURM_JOB_ID"):
        cpus = slurm_counts(variable("SLURM_JOB_CPUS_PER_NODE", ""))
        return Allocation("Slurm", cpus or [cores_here()] * int(variable("SLURM_JOB_NUM_NODES", 1)))
    if os.path.isfile(nodefile := variable("PBS_NODEFILE", "")):
        # It has a line for each rank that was asked for, and by default one for each node.
        slots, cores = Counter(Path(nodefile).read_text().split()), cores_here()
        return Allocation("PBS", [max(n, cores) for n in slots.values()], tuple(slots))
    if words := variable("LSB_MCPU_HOSTS", "").split():
        slots = Counter()
        for host, count in zip(words[::2], words[1::2], strict=False):
            slots[host] += int(count)
        return Allocation("LSF", list(slots.values()), tuple(slots))
    return None


def _flux() -> Allocation:
    answer = _answer("flux", "resource", "list", "--states=all", "-n", "-o", "{nnodes} {ncores}")
    rows = [list(map(int, line.split())) for line in answer.splitlines()]
    return Allocation("Flux", [cores // nodes for nodes, cores in rows for _ in range(nodes)])


def _answer(*command: str) -> str:
    return _answer_in(os.environ.get("FLUX_URI") or os.environ.get("SLURM_JOB_ID"), *command)


@functools.cache
def _answer_in(job: str | None, *command: str) -> str:
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=60)
    except (OSError, subprocess.SubprocessError):
        raise PerfkitError(
            f"`{' '.join(command)}` failed, so this job's nodes are not known. Check that it works."
        ) from None

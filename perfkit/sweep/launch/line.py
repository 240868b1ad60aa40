"""The launcher's command and environment for one run."""

import os
import shlex
import shutil

from perfkit.errors import PerfkitError
from perfkit.sweep.launch.files import Launch
from perfkit.sweep.launch.mpi import Mpi, launcher_at_hand
from perfkit.sweep.machine import allocated_nodes, usable_cores

THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "PJRT_NPROC",  # XLA's pool
)


def launch_line(launch: Launch, mpi: Mpi | None) -> list[str]:
    """The launcher binds nothing: each rank pins itself, the same way under every launcher."""
    ranks = str(launch.record["ranks"])
    if launch.mpiexec:
        return shlex.split(launch.mpiexec)
    launcher, hosts = mpi and mpi.launcher, launch.hosts
    if not launcher and allocated_nodes() and shutil.which("srun"):
        part = ["-N", str(len(hosts)), "-w", ",".join(hosts), "--exact", "--mem=0"] if hosts else []
        return ["srun", "-n", ranks, "-c", str(launch.record["threads"]), *part]
    launcher = launcher or launcher_at_hand()
    if not launcher:
        if ranks == "1":
            return []
        raise PerfkitError(
            "No mpiexec was found. Load or install the MPI that the program uses "
            "(`pip install mpich` brings one), or give its launch line with --mpiexec."
        )
    per_node = launch.ranks_per_node
    start = [launcher, "-n", ranks]
    if hosts:  # the launcher's daemons are a job step, which must not wait for those of other runs
        slots = ",".join(f"{host}:{per_node}" for host in hosts)
        start = ["env", "SLURM_OVERLAP=1", *start, "-host", slots]
    if mpi and not mpi.is_open_mpi:
        return [*start, *(["-ppn", str(per_node)] if per_node else [])]
    placement = (
        ["--map-by", f"ppr:{per_node}:node:oversubscribe"] if per_node else ["--oversubscribe"]
    )
    return [*start, "--bind-to", "none", *placement]


def launcher_environment(launch: Launch) -> dict[str, str]:
    """The user's environment, over defaults that make launchers behave."""
    threads = launch.record["threads"]
    defaults = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "I_MPI_PIN": "0",
        "SLURM_KILL_BAD_EXIT": "1",
    }
    if launch.record["nodes"] == 1 and not launch.mpiexec and not allocated_nodes():
        # No network, but for the loopback by which spawned processes reach their parents.
        defaults |= {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "^openib,ofi,uct"}
        if "OMPI_MCA_btl_tcp_if_exclude" not in os.environ:
            defaults["OMPI_MCA_btl_tcp_if_include"] = "lo"
        if launch.record["ranks"] * threads > usable_cores():
            defaults["OMPI_MCA_mpi_yield_when_idle"] = "1"
    return {**defaults, **os.environ, "SRUN_CPUS_PER_TASK": str(threads)}

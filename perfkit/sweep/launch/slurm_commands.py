"""Submits and cancels Slurm jobs, and reads what Slurm says of them."""

import os
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from perfkit.errors import PerfkitError
from perfkit.sweep.launch.files import Stored

LOG = "slurm.log"
_CLUSTERS = re.compile(r"^#SBATCH (?:--clusters?[= ]|-M ?)(\S+)", re.MULTILINE)
_NEVER_STARTS = re.compile(
    r"Partition(NodeLimit|TimeLimit|Config)|BadConstraints|DependencyNeverSatisfied|MaxMemPerLimit"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?"
    r"|QOSMin\w+|Reservation(Deleted|Invalid)"
)
_SIGNS_IN_LOG = {  # Slurm says "CANCELLED AT" of most endings, so that comes last
    "oom.kill": "OUT_OF_MEMORY",
    "DUE TO TIME LIMIT": "TIMEOUT",
    "DUE TO PREEMPTION": "PREEMPTED",
    "DUE TO NODE FAILURE": "NODE_FAIL",
    "JOB .* CANCELLED AT": "CANCELLED",
}


@dataclass
class BatchJob(Stored):
    FILE = "job.json"

    name: str
    """Unique, and saved before submitting, so that the job can be found whatever happens next."""
    id: str | None = None
    cluster: str | None = None
    """Where it was sent, if not to the local one."""


class Status(NamedTuple):
    id: str = "unknown"
    state: str = "GONE"
    reason: str = "None"
    """Why it waits, in Slurm's words."""

    @property
    def never_starts(self) -> bool:
        return self.state == "PENDING" and bool(_NEVER_STARTS.fullmatch(self.reason))

    @property
    def is_held(self) -> bool:
        return self.state == "PENDING" and "held" in self.reason.lower()


def clusters_in(script: str) -> str | None:
    """Those that a script's directives or the environment name."""
    named = [os.environ.get("SBATCH_CLUSTERS"), *reversed(_CLUSTERS.findall(script))]
    return next(filter(None, named), None)


def submit(script: str, job: BatchJob, scratch: Path) -> str | None:
    """Give the job its id, or return why Slurm refused it."""
    job.cluster = clusters_in(script)
    job.save(scratch)
    (scratch / "job.sh").write_text(script)
    # On the command line, these win over the script's lines and the user's SBATCH_ variables.
    fixed = [f"--job-name={job.name}", f"--output={LOG}", f"--error={LOG}", "--no-requeue"]
    done = _slurm("sbatch", "--parsable", *fixed, "job.sh", cwd=scratch)
    given = re.findall(r"^(\d+)(?:;(\S+))?$", done.stdout, re.MULTILINE)  # a site may say more
    if done.returncode == 0 and given:
        job.id, job.cluster = given[-1][0], given[-1][1] or job.cluster
    elif job.name in (found := statuses([job]) or {}):  # the answer was lost, but not the job
        job.id = found[job.name].id
    else:
        return f"{done.stdout.strip()}\n{done.stderr.strip()}".strip()
    job.save(scratch)
    return None


def cancel(job: BatchJob) -> None:
    _slurm("scancel", f"--name={job.name}", *_on(job.cluster))


def statuses(jobs: Iterable[BatchJob], required: bool = False) -> dict[str, Status] | None:
    """By job name, recently ended jobs included; None if Slurm does not answer.

    It needs no accounting.
    """
    options = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}"]
    found: dict[str, Status] = {}
    for cluster in {job.cluster for job in jobs}:
        done = _slurm("squeue", *options, "--format=%i|%T|%r|%j", *_on(cluster))
        if done.returncode and required:
            raise PerfkitError(
                f"squeue failed: {done.stderr.strip()}\nTry again when Slurm answers."
            )
        if done.returncode:
            return None
        rows = (line.split("|", 3) for line in done.stdout.splitlines())
        found |= {row[3]: Status(*row[:3]) for row in rows if len(row) == 4}
    return found


def state_in_log(scratch: Path) -> str | None:
    """As the job's log gives it, once the queue has forgotten the job."""
    log = (scratch / LOG).read_text(errors="replace") if (scratch / LOG).exists() else ""
    return next((state for sign, state in _SIGNS_IN_LOG.items() if re.search(sign, log)), None)


def _on(cluster: str | None) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _slurm(*command: str, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    try:
        return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment)
    except FileNotFoundError:
        raise PerfkitError(
            f"{command[0]} was not found. Run this on a login node, or leave out --launcher."
        ) from None

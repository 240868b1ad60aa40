"""Runs each task as a Slurm job. A sweep may stop at any time and pick its jobs up later."""

import os
import re
import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.store.schema import Run
from perfkit.store.writer import StudyWriter
from perfkit.sweep.launch.execute import OnStall
from perfkit.sweep.launch.files import Launch, Outcome, Stored
from perfkit.sweep.launch.job_script import job_script
from perfkit.sweep.launch.prepare import prepare
from perfkit.sweep.launch.stall import StallWatch
from perfkit.sweep.plan.schedule import Task, key_of

LOG = "slurm.log"
SHORTEST_POLL, LONGEST_POLL = 2.0, 60.0  # seconds between two calls of squeue
FILE_DELAY = 90.0  # how long a shared file system may take to show what a job wrote
ENDINGS = {
    "COMPLETED": "ended, but left no result. Check that the nodes can write to the study folder",
    "CANCELLED": "was cancelled. Run the same command to submit it again",
    "TIMEOUT": "reached its time limit. Raise --time-limit",
    "DEADLINE": "reached its deadline. Run the same command to submit it again",
    "OUT_OF_MEMORY": "ran out of memory. Use more nodes, or ask for more with --sbatch=--mem=SIZE",
    "NODE_FAIL": "lost a node. Run the same command to submit it again",
    "BOOT_FAIL": "lost a node. Run the same command to submit it again",
    "PREEMPTED": "was preempted. Run the same command to submit it again",
    "FAILED": "failed before the run had ended. Check the --setup lines and the output",
    "GONE": "left the queue with no result, as when it is cancelled. Run the same command again",
}


@dataclass
class BatchJob(Stored):
    FILE = "job.json"

    name: str
    """Unique, and saved before submitting, so that the job can be found whatever happens next."""
    id: str | None = None


def run_as_jobs(
    tasks: list[Task],
    study: StudyWriter,
    most_queued: int,
    variables: Mapping[str, str],
    on_stall: OnStall,
) -> Iterator[tuple[Launch, Outcome]]:
    """Tasks are taken off the list as they are submitted."""
    queue = _Queue(study, most_queued)
    taken = {key_of(Run(**launch.record)) for launch, _ in queue.jobs.values()}
    tasks[:] = [task for task in tasks if task.key not in taken]
    while queue.jobs or tasks:
        tasks[:] = [task for task in tasks if not queue.accepts(task, variables)]
        yield from queue.ended(on_stall)


def ended_jobs(study: StudyWriter) -> Iterator[tuple[Launch, Outcome]]:
    """Those of an earlier sweep's jobs whose programs have already succeeded."""
    for scratch in map(study.layout.scratch, study.unfinished_runs()):
        launch, outcome = Launch.read(scratch), Outcome.read(scratch)
        if launch and outcome and outcome.exit_code == 0 and not launch.start_barrier:
            yield launch, outcome


class _Queue:
    """This study's jobs, by run."""

    def __init__(self, study: StudyWriter, limit: int) -> None:
        self.study, self.limit = study, limit
        self.jobs = _pick_up(study)
        self.pause, self.last_poll = SHORTEST_POLL, time.monotonic()
        self.missing_since: dict[int, float] = {}
        self.watches: dict[int, StallWatch] = {}

    def accepts(self, task: Task, variables: Mapping[str, str]) -> bool:
        """Submit the task, unless the queue is full or its point is still warming up."""
        if len(self.jobs) >= self.limit or (task.status != "warmup" and self._is_warming(task)):
            return False
        run = self.study.begin_run()
        scratch = self.study.layout.scratch(run)
        launch = replace(prepare(task, self.study.layout, run, variables), echo=False)
        launch.save(scratch)
        job = BatchJob(f"perfkit-{run}-{uuid.uuid4().hex[:8]}")
        earlier = [other.id for _, other in self.jobs.values() if other.id and other.id.isdecimal()]
        script = job_script(task.point, launch, scratch, after=earlier * launch.shares_folder)
        refusal = submit(script, job, scratch)
        if refusal is None:
            self.jobs[run] = launch, job
            return True
        self.study.abandon_run(run)
        if self.jobs and "MaxSubmit" in refusal:  # the site's own cap is lower than ours
            self.limit = len(self.jobs)
            return False
        raise PerfkitError(
            f"Slurm refused a job of {task.point.ranks} ranks: {refusal}\n"
            "See its script with --dry-run. Jobs already submitted are picked up by the next sweep."
        )

    def ended(self, on_stall: OnStall) -> Iterator[tuple[Launch, Outcome]]:
        """Wait a moment. A job is judged by its files; Slurm is asked ever more rarely."""
        time.sleep(0.25 if self.pause < 10 else 2)
        states = None
        if time.monotonic() > self.last_poll + self.pause:
            states = _states()
            self.pause, self.last_poll = min(LONGEST_POLL, self.pause * 1.5), time.monotonic()
        for run, (launch, job) in list(self.jobs.items()):
            scratch = self.study.layout.scratch(run)
            state = None if states is None else states.get(job.name, ("", "GONE"))[1]
            watch = self.watches.setdefault(run, StallWatch(launch, scratch / "raw"))
            if state == "RUNNING" and (seconds := watch.seconds()) and watch.is_news():
                on_stall(watch.raw, seconds)
            outcome = Outcome.read(scratch)
            if outcome and outcome.exit_code != 0 and state not in ENDINGS:
                self.pause = min(self.pause, 2 * SHORTEST_POLL)  # Slurm may know why it failed
            elif outcome or (state in ENDINGS and not self._may_yet_appear(run, state, scratch)):
                del self.jobs[run]
                yield launch, _explained(launch, outcome, job, state, scratch)

    def _is_warming(self, task: Task) -> bool:
        warm_up = {"series": task.point.series, "ranks": task.point.ranks, "status": "warmup"}
        return any(warm_up.items() <= launch.record.items() for launch, _ in self.jobs.values())

    def _may_yet_appear(self, run: int, state: str | None, scratch: Path) -> bool:
        if state not in ("COMPLETED", "GONE") or _said_why(scratch):
            return False
        return time.monotonic() < self.missing_since.setdefault(run, time.monotonic()) + FILE_DELAY


def _pick_up(study: StudyWriter) -> dict[int, tuple[Launch, BatchJob]]:
    """The jobs of an earlier sweep. A run that it never got to submit is dropped."""
    unfinished = study.unfinished_runs()
    states = _states(required=True) or {}
    jobs = {}
    for run in unfinished:
        scratch = study.layout.scratch(run)
        launch, job = Launch.read(scratch), BatchJob.read(scratch)
        if launch and job and (job.id or job.name in states or (scratch / LOG).exists()):
            job.id = job.id or states.get(job.name, ("unknown",))[0]
            jobs[run] = launch, job
        else:
            study.abandon_run(run)
    return jobs


def submit(script: str, job: BatchJob, scratch: Path) -> str | None:
    """Give the job its id, or return why Slurm refused it."""
    job.save(scratch)
    (scratch / "job.sh").write_text(script)
    # On the command line, these win over the script's lines and the user's SBATCH_ variables.
    fixed = [f"--job-name={job.name}", f"--output={LOG}", f"--error={LOG}", "--no-requeue"]
    done = _slurm("sbatch", "--parsable", *fixed, "job.sh", cwd=scratch)
    if done.returncode == 0:
        job.id = done.stdout.split()[-1].partition(";")[0]
    elif job.name in (states := _states() or {}):  # the answer was lost, but not the job
        job.id = states[job.name][0]
    else:
        return done.stderr.strip()
    job.save(scratch)
    return None


def cancel(job: BatchJob) -> None:
    _slurm("scancel", f"--name={job.name}")


def _states(required: bool = False) -> dict[str, tuple[str, str]] | None:
    """Id and state by job name, recently ended jobs included. It needs no accounting."""
    done = _slurm(
        "squeue",
        "--noheader",
        "--all",
        "--states=all",
        f"--user={os.getuid()}",
        "--format=%i %T %j",
    )
    if done.returncode and required:
        raise PerfkitError(f"squeue failed: {done.stderr.strip()}\nTry again when Slurm answers.")
    rows = (line.split(maxsplit=2) for line in done.stdout.splitlines())
    return None if done.returncode else {row[2]: (row[0], row[1]) for row in rows if len(row) == 3}


def _said_why(scratch: Path) -> str | None:
    """The state, as the job's log gives it once the queue has forgotten the job."""
    log = (scratch / LOG).read_text(errors="replace") if (scratch / LOG).exists() else ""
    signs = {
        "oom.kill": "OUT_OF_MEMORY",
        "DUE TO TIME LIMIT": "TIMEOUT",
        "CANCELLED AT": "CANCELLED",
    }
    return next((state for sign, state in signs.items() if re.search(sign, log)), None)


def _explained(
    launch: Launch, outcome: Outcome | None, job: BatchJob, state: str | None, scratch: Path
) -> Outcome:
    if (scratch / LOG).exists() and not (outcome and outcome.exit_code == 0):
        with open(launch.output, "ab") as output:
            output.write((scratch / LOG).read_bytes())
    state = _said_why(scratch) or state
    if outcome and (outcome.exit_code == 0 or state in ("COMPLETED", "GONE", "FAILED", None)):
        return outcome
    outcome = outcome or Outcome(started=time.time())
    outcome.problem = f"Slurm job {job.id} {ENDINGS[state or 'GONE']}."
    return outcome


def _slurm(*command: str, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    try:
        return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment)
    except FileNotFoundError:
        raise PerfkitError(
            f"{command[0]} was not found. Run this on a login node, or leave out --launcher."
        ) from None

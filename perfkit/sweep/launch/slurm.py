"""Runs each task as a Slurm job. A sweep may stop at any time and pick its jobs up later."""

import os
import re
import subprocess
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.store.writer import StudyWriter
from perfkit.sweep.launch.files import Launch, Outcome, Stored
from perfkit.sweep.launch.job_script import job_script
from perfkit.sweep.launch.prepare import prepare
from perfkit.sweep.plan.schedule import Task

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
class Job(Stored):
    FILE = "job.json"

    name: str
    """Unique, and saved before submitting, so that the job can be found whatever happens next."""
    id: str | None = None


def run_as_jobs(
    tasks: Sequence[Task], study: StudyWriter, most_queued: int
) -> Iterator[tuple[Launch, Outcome]]:
    jobs = _pick_up(study)
    taken = {_key(launch) for launch, _ in jobs.values()}
    waiting = [task for task in tasks if task.key not in taken]
    pause, last_poll, ended_at = SHORTEST_POLL, time.monotonic(), dict[int, float]()
    while jobs or waiting:
        warming = {_key(launch)[:2] for launch, _ in jobs.values() if _key(launch)[2] == "warmup"}
        for task in list(waiting) if len(jobs) < most_queued else ():
            if task.status == "warmup" or task.key[:2] not in warming:
                run = study.begin_run()
                jobs[run] = _submit(task, study, run, first=not jobs)
                if jobs[run][1].id is None:  # the queue is full: try again when a job has ended
                    del jobs[run]
                    study.abandon_run(run)
                    most_queued = len(jobs)
                else:
                    waiting.remove(task)
                    warming |= {task.key[:2]} if task.status == "warmup" else set()
            if len(jobs) >= most_queued:
                break

        time.sleep(0.25 if pause < 10 else 2)
        outcomes = {run: Outcome.read(study.layout.scratch(run)) for run in jobs}
        due = time.monotonic() > last_poll + pause
        states = _states() if due else None
        if due:
            pause, last_poll = min(LONGEST_POLL, pause * 1.5), time.monotonic()
        for run, (launch, job) in list(jobs.items()):
            scratch = study.layout.scratch(run)
            state = None if states is None else states.get(job.name, ("", "GONE"))[1]
            outcome = outcomes[run] or (Outcome.read(scratch) if state in ENDINGS else None)
            if outcome and outcome.exit_code != 0 and state not in ENDINGS:
                pause = SHORTEST_POLL
                continue  # Slurm may know why it failed
            if not outcome and state in ("COMPLETED", "GONE") and not _said_why(scratch):
                if time.monotonic() < ended_at.setdefault(run, time.monotonic()) + FILE_DELAY:
                    continue
            if outcome or state in ENDINGS:
                del jobs[run]
                yield launch, _explained(launch, outcome, job, state, scratch)


def _key(launch: Launch) -> tuple[str, int, str, int]:
    record = launch.record
    return record["series"], record["ranks"], record["status"], record["repeat"]


def _pick_up(study: StudyWriter) -> dict[int, tuple[Launch, Job]]:
    """The jobs of an earlier sweep. A run that it never got to submit is dropped."""
    unfinished = study.unfinished_runs()
    states = _states(required=True) or {}
    jobs = {}
    for run in unfinished:
        scratch = study.layout.scratch(run)
        launch, job = Launch.read(scratch), Job.read(scratch)
        if launch and job and (job.id or job.name in states or (scratch / LOG).exists()):
            job.id = job.id or states.get(job.name, ("unknown",))[0]
            jobs[run] = launch, job
        else:
            study.abandon_run(run)
    return jobs


def _submit(task: Task, study: StudyWriter, run: int, first: bool) -> tuple[Launch, Job]:
    scratch = study.layout.scratch(run)
    launch, job = prepare(task, study.layout, run), Job(f"perfkit-{run}-{uuid.uuid4().hex[:8]}")
    launch.echo = False
    launch.save(scratch)
    refusal = submit(job_script(task.point, launch, scratch), job, scratch)
    if refusal is not None and (first or "MaxSubmit" not in refusal):
        study.abandon_run(run)
        raise PerfkitError(
            f"Slurm refused a job of {task.point.ranks} ranks: {refusal}\n"
            "See its script with --dry-run. Jobs already submitted are picked up by the next sweep."
        )
    return launch, job


def submit(script: str, job: Job, scratch: Path) -> str | None:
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


def cancel(job: Job) -> None:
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
    launch: Launch, outcome: Outcome | None, job: Job, state: str | None, scratch: Path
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
            f"{command[0]} was not found. Run this on a cluster's login node, or leave out --launcher."
        ) from None

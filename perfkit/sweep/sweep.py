"""Brings a study up to its plans: runs what is missing, and stores each run as it ends."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.store.layout import Layout
from perfkit.store.schema import Run
from perfkit.store.writer import StudyWriter, writing
from perfkit.sweep import machine
from perfkit.sweep.collect.run import Tables, collect
from perfkit.sweep.launch import local
from perfkit.sweep.launch.files import Outcome
from perfkit.sweep.launch.folder import copies_folder, release_copies
from perfkit.sweep.launch.job_script import greatest_cost, job_script
from perfkit.sweep.launch.line import launch_line
from perfkit.sweep.launch.mpi import find_mpi, launcher_at_hand, program_of
from perfkit.sweep.launch.prepare import describe
from perfkit.sweep.launch.slurm import run_as_jobs
from perfkit.sweep.plan import schedule
from perfkit.sweep.plan.identity import ChangedError, Identity
from perfkit.sweep.plan.options import Plan
from perfkit.sweep.plan.points import expand
from perfkit.sweep.progress import Progress, say
from perfkit.sweep.provenance import provenance
from perfkit.units import plural


@dataclass
class Sweep:
    """Making one checks everything that can be checked before anything starts."""

    plans: Sequence[Plan]
    name: str | None = None
    """Of the study, where `--out` is not given."""

    def __post_init__(self) -> None:
        self.plan = self.plans[0]
        if len({plan.out for plan in self.plans}) > 1:
            raise PerfkitError(
                "The sweeps of one file make one study. Give `out` once, at the top."
            )
        self.points = [point for plan in self.plans for point in expand(plan)]
        self.as_jobs = self.plan.launcher == "slurm" and not machine.allocated_nodes()
        if not self.as_jobs:
            local.require_room(self.points)
        self.root, self.identity = self._choose_folder()

    def _choose_folder(self) -> tuple[Path, Identity]:
        name = self.name or self.plan.workload or program_name(self.plan.command)
        name += "-run" if self.plan.for_result else ""
        passed = None
        for number in count(1):
            root = Path(self.plan.out or f"runs/{name}{f'-{number}' if number > 1 else ''}")
            try:
                identity = Identity(root, self.points, _stored_identity(Layout(root)))
            except ChangedError as changed:
                if self.plan.out or not root.exists():
                    raise
                passed = f"{root} holds runs from before {changed.what} changed"
            else:
                if passed:
                    say(f"{passed}, so these go to {root}.")
                return root, identity
        raise AssertionError

    def preview(self) -> Iterator[str]:
        """What would be run, as shell lines or batch scripts."""
        layout = Layout(self.root.absolute())
        tasks = schedule.missing(self.points, layout.finished_runs())
        if self.as_jobs and tasks:
            say(self._cost(tasks))
        runs = plural(len(tasks), "runs")
        say(f"{runs} would be added to {self.root}. Each point is shown once.")
        run, mpi_of = layout.next_run(), {}
        for task in {task.point: task for task in tasks}.values():
            launch = describe(task, layout, run)
            if self.as_jobs:
                yield job_script(task.point, launch, layout.scratch(run))
                continue
            if (program := program_of(launch.command)) not in mpi_of:
                mpi_of[program] = find_mpi(launch.command)
            yield shlex.join([*launch_line(launch, mpi_of[program]), *launch.command])

    def run(self) -> list[Run]:
        """The runs that this added."""
        layout = Layout(self.root.absolute())
        first = describe(schedule.Task(self.points[-1], "ok", 0), layout, 0)
        if self.as_jobs:
            job_script(self.points[-1], first, layout.root)
        elif not first.mpiexec and not launcher_at_hand():
            launch_line(first, find_mpi(first.command))
        with self._writing() as study:
            known = len(study.runs)
            tasks = schedule.missing(self.points, study.runs)
            if known and not self.plan.for_result:
                done = sum(run.status == "ok" for run in study.runs)
                say(f"Resuming {self.root}: {plural(done, 'runs')} done, {len(tasks):,} to go.")
            tasks = tasks or schedule.too_uncertain(self.points, study.runs)
            if tasks:
                self._note_plans(study)
                if self.as_jobs:
                    say(self._cost(tasks))
            while tasks:
                self._carry_out(tasks, study)
                tasks = schedule.too_uncertain(self.points, study.runs)
            if not study.unfinished_runs():
                shutil.rmtree(copies_folder(study.layout), ignore_errors=True)
            return study.runs[known:]

    @contextmanager
    def _writing(self) -> Iterator[StudyWriter]:
        with writing(self.root) as study:
            earlier = _stored_identity(study.layout)
            if earlier != self.identity.earlier:  # another sweep has come between
                self.identity = Identity(self.root, self.points, earlier)
            yield study

    def _carry_out(self, tasks: list[schedule.Task], study: StudyWriter) -> None:
        if self.as_jobs:
            ended = run_as_jobs(tasks, study, self.plan.max_queued)
        else:
            ended = local.run_here(tasks, study)
        progress = Progress(len(tasks))
        try:
            for launch, outcome in ended:
                run, tables, sources = collect(study, launch, outcome)
                self._store(study, outcome, run, tables, sources)
                progress.finished(run, Path(os.path.relpath(launch.output)), launch.echo)
        finally:
            progress.close()

    def _note_plans(self, study: StudyWriter) -> None:
        plans = [{k: v for k, v in vars(plan).items() if v and k != "piped"} for plan in self.plans]
        study.sweeps += [{"plan": plan, "provenance": provenance()} for plan in plans]
        self._save_identity(study)

    def _store(
        self, study: StudyWriter, outcome: Outcome, run: Run, tables: Tables, sources: set[str]
    ) -> None:
        release_copies(study.layout, run.run)
        try:
            self.identity.check(run, study.began_ns(run.run), sources)
        except ChangedError:
            study.abandon_run(run.run)
            raise
        launched = {"launch_line": outcome.launch_line, "mpi": outcome.mpi_library}
        study.sweeps[-1]["provenance"] = launched | study.sweeps[-1]["provenance"]
        self._save_identity(study)
        study.finish_run(run, tables)

    def _save_identity(self, study: StudyWriter) -> None:
        study.sweeps[-1]["identity"] = self.identity.stored
        study.save_sweeps()

    def _cost(self, tasks: Sequence[schedule.Task]) -> str:
        jobs = [task.point for task in tasks]
        for point in self.points:
            more = schedule.MOST_REPEATS - point.plan.repeat if point.plan.until else 0
            jobs += [point] * more
        return greatest_cost(jobs)


def _stored_identity(layout: Layout) -> dict[str, Any] | None:
    """That of the study's last sweep, unless no run of any sweep succeeded or is pending."""
    if not layout.manifest.is_file():
        return None
    sweeps = layout.read_manifest()["sweeps"]
    timed = any(layout.table("timings", 0).parent.glob("[0-9]*"))
    pending = any(layout.scratch(0).parent.glob("*/job.json"))
    if not (timed or pending) and all(run.status == "failed" for run in layout.finished_runs()):
        return None
    if not sweeps or "identity" not in sweeps[-1]:
        raise ChangedError("its purpose", layout.root)
    identity: dict[str, Any] = sweeps[-1]["identity"]
    return identity


def program_name(command: Sequence[str]) -> str:
    """As in `solver`, for `./solver`, `python -u solver.py` and `python -m solver`."""
    interpreted = re.fullmatch(r"python[\d.]*|sh|bash|julia", os.path.basename(command[0]))
    scripts = [word for word in command[1:] if re.fullmatch(r"[\w./][-\w./]*", word)]
    name = Path(scripts[0] if interpreted and scripts else command[0]).stem
    return re.sub(r"[^-\w]+", "", name)[:60] or "study"

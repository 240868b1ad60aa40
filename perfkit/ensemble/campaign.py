"""Measures throughput: one instance alone, and then all of them together."""

import shlex
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from perfkit.ensemble import carry_out
from perfkit.ensemble.judge import Verdict, judge
from perfkit.ensemble.request import Request
from perfkit.ensemble.seats import seat_instances
from perfkit.ensemble.trial import Trial
from perfkit.store.layout import Layout
from perfkit.store.schema import Run
from perfkit.store.writer import StudyWriter
from perfkit.sweep import machine
from perfkit.sweep.launch.job_script import greatest_cost
from perfkit.sweep.launch.line import launch_line
from perfkit.sweep.launch.mpi import find_mpi
from perfkit.sweep.plan.options import Plan
from perfkit.sweep.progress import Progress, say
from perfkit.sweep.sweep import Sweep, program_name
from perfkit.units import number, plural


class Campaign(Sweep):
    """Making one checks everything that can be checked before anything starts."""

    def __init__(self, plan: Plan, request: Request, name: str | None = None) -> None:
        point = request.point(plan)
        self.request, self.points = request, [point]
        self.plan, self.plans = point.plan, [point.plan]
        self.name = f"{name or plan.workload or program_name(plan.command)}-throughput"
        self.as_jobs = plan.launcher == "slurm" and not machine.allocated_nodes()
        self.together = seat_instances(point, request.instances, request.jobs, self.as_jobs)
        self.alone = seat_instances(point, 1, 1, self.as_jobs)
        request.require_hosts(plan, self.together[0])
        self.root, self.identity = self._choose_folder()

    def preview(self) -> Iterator[str]:
        trial = self._trial(together=True)
        say(f"One instance would run alone, and then these, into {self.root}.")
        if self.as_jobs:
            say(self._greatest_cost())
            yield from (carry_out.script(trial, job) for job in trial.jobs)
            return
        mpi = find_mpi(self.points[0].command)
        for launch in (carry_out.planned(trial, i) for i in range(len(trial.runs))):
            yield shlex.join([*launch_line(launch, mpi), *launch.command])

    def run(self) -> list[Run]:
        """The runs that this added."""
        if self.as_jobs:
            carry_out.script(self._trial(together=True), 0)
        with self._writing() as study:
            known = len(study.runs)
            self._note_plans(study)
            verdict = None
            if earlier := self._pick_up(study):
                say(f"Waiting for the {plural(len(earlier.jobs), 'jobs')} submitted earlier.")
                verdict = self._finish(earlier, study)
                if not any(earlier.is_like(self._trial(both)) for both in (False, True)):
                    verdict = None
                elif len(earlier.runs) > 1:
                    return study.runs[known:]
            elif self.as_jobs:
                say(self._greatest_cost())
            verdict = verdict or self._measure(self._trial(together=False), study)
            trial = self._trial(together=True)
            self._measure(replace(trial, moment=verdict.moment, alone=verdict.first_span), study)
            return study.runs[known:]

    def _trial(self, together: bool) -> Trial:
        """A trial with nothing yet on disk."""
        (seats, per_node), request = self.together if together else self.alone, self.request
        point = replace(
            self.points[0],
            plan=replace(self.plan, ranks_per_node=per_node),
            nodes=len(seats[0].nodes),
            values={**self.points[0].values, "nodes": len(seats[0].nodes)},
        )
        layout = Layout(self.root.absolute())
        first = layout.next_run()
        return Trial(
            name=f"trial-{uuid.uuid4().hex[:12]}",
            study=str(layout.root),
            stored_point=asdict(point),
            stored_seats=[asdict(seat) for seat in seats],
            runs=list(range(first, first + len(seats))),
            seed=request.seed,
            moment="launch",
            start_timeout=request.patience(self.plan),
            stage=request.stage,
            local=request.local,
            full=request.full,
        )

    def _measure(self, trial: Trial, study: StudyWriter) -> Verdict:
        trial.runs = [study.begin_run() for _ in trial.runs]
        instances = len(trial.runs)
        company = f"{instances:,} instances together" if instances > 1 else "1 instance alone"
        sharing = ", sharing cores" * (trial.seats[0].first_core is None)
        say(f"{'Submitting' if self.as_jobs else 'Running'} {company}{sharing}.")
        try:
            trial.create()
            if self.as_jobs:
                carry_out.submit(trial)
        except BaseException:
            _discard_unfinished(study)
            raise
        return self._finish(trial, study)

    def _finish(self, trial: Trial, study: StudyWriter) -> Verdict:
        ended = carry_out.wait_for_jobs(trial, study) if self.as_jobs else carry_out.run_here(trial)
        verdict = judge(trial, dict(ended), study)
        progress = Progress(1)
        for one in verdict.instances:
            self._store(study, one.outcome, one.run, one.tables, one.sources)
            progress.finished(one.run, Layout(self.root).output(one.run.run), echoed=False)
        shutil.rmtree(trial.folder, ignore_errors=True)
        if len(trial.runs) == 1 and verdict.first_span:
            say(f"It took {number(verdict.first_span)} s.")
        return verdict

    def _pick_up(self, study: StudyWriter) -> Trial | None:
        """The trial whose jobs an earlier command submitted. Other unfinished work is dropped."""
        for folder in _trial_folders(study) if self.as_jobs else ():
            trial = Trial.read(folder)
            whole = trial and trial.folder == folder and trial.runs == study.unfinished_runs()
            if trial and whole and carry_out.is_submitted(trial):
                return trial
        _discard_unfinished(study)
        return None

    def _greatest_cost(self) -> str:
        trials = [self._trial(together) for together in (False, True)]
        return greatest_cost([carry_out.allocation(t, job) for t in trials for job in t.jobs])


def _trial_folders(study: StudyWriter) -> list[Path]:
    return list(study.layout.scratch(0).parent.glob("trial-*"))


def _discard_unfinished(study: StudyWriter) -> None:
    for run in study.unfinished_runs():
        study.abandon_run(run)
    for folder in _trial_folders(study):
        shutil.rmtree(folder, ignore_errors=True)

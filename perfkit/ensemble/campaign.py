"""Measures throughput: one instance alone, and then all of them together."""

import shlex
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from perfkit.ensemble import carry_out
from perfkit.ensemble.judge import Verdict, judge
from perfkit.ensemble.request import Request
from perfkit.ensemble.seats import seat_instances
from perfkit.ensemble.trial import Trial
from perfkit.store.layout import Layout
from perfkit.store.writer import StudyWriter
from perfkit.sweep.fingerprint import variables
from perfkit.sweep.launch.job_script import greatest_cost
from perfkit.sweep.launch.line import launch_line
from perfkit.sweep.launch.mpi import mpi_of
from perfkit.sweep.plan.options import Plan
from perfkit.sweep.plan.points import Point
from perfkit.sweep.progress import Progress, say
from perfkit.sweep.storing import RunStore
from perfkit.sweep.sweep import Sweep
from perfkit.units import number, plural


class Campaign(Sweep):
    """Making one checks everything that can be checked before anything starts."""

    def __init__(self, plan: Plan, request: Request, name: str | None = None) -> None:
        self.request = request
        super().__init__([plan], name)
        [point] = self.points
        self.plan = point.plan
        self.together = seat_instances(point, request.instances, request.jobs, self.as_jobs)
        self.alone = seat_instances(point, 1, 1, self.as_jobs)
        request.require_hosts(plan, self.together[0])

    def _points(self, plans: Sequence[Plan]) -> list[Point]:
        return [self.request.point(plans[0])]

    def _folder_name(self) -> str:
        return f"{self.name}-throughput"

    def _preview(self, layout: Layout) -> Iterator[str]:
        trial = self._trial(together=True)
        say(f"One instance would run alone, and then these, into {self.root}.")
        if self.as_jobs:
            say(self._greatest_cost())
            yield from (carry_out.script(trial, job) for job in trial.jobs)
            return
        for launch in (carry_out.planned(trial, i) for i in range(len(trial.runs))):
            yield shlex.join([*launch_line(launch, mpi_of(launch)), *launch.command])

    def _check_launch(self) -> None:
        if self.as_jobs:
            carry_out.script(self._trial(together=True), 0)

    def _complete(self, store: RunStore) -> None:
        store.begin(self.points)
        self._list_filled_decks()
        verdict = None
        if earlier := self._pick_up(store.study):
            say(f"Waiting for the {plural(len(earlier.jobs), 'jobs')} submitted earlier.")
            verdict = self._finish(earlier, store)
            if not any(earlier.is_like(self._trial(both)) for both in (False, True)):
                verdict = None
        elif self.as_jobs:
            say(self._greatest_cost())
        verdict = verdict or self._measure(self._trial(together=False), store)
        if len(verdict.instances) == 1:
            trial = self._trial(together=True)
            self._measure(replace(trial, moment=verdict.moment, alone=verdict.first_span), store)
        store.finish()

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
            variables=variables.digests(),
        )

    def _measure(self, trial: Trial, store: RunStore) -> Verdict:
        study = store.study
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
        return self._finish(trial, store)

    def _finish(self, trial: Trial, store: RunStore) -> Verdict:
        study = store.study
        ended = carry_out.wait_for_jobs(trial, study) if self.as_jobs else carry_out.run_here(trial)
        verdict = judge(trial, dict(ended), study)
        progress = Progress(1)
        for one in verdict.instances:
            store.store(one.launch, one.outcome, one.run, one.tables)
            progress.finished(one.run, Layout(self.root).output(one.run.run), echoed=False)
        shutil.rmtree(trial.folder, ignore_errors=True)
        if store.changed:
            raise store.changed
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

"""Gives each instance of a job its own copy of the data, on each of its nodes."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfkit.ensemble.launch_groups import LaunchGroup, run_together
from perfkit.ensemble.staging.archives import is_archive
from perfkit.ensemble.trial import Trial
from perfkit.sweep.launch.files import Launch, Outcome
from perfkit.sweep.launch.line import launch_line, launcher_environment
from perfkit.sweep.launch.mpi import mpi_of
from perfkit.sweep.launch.prepare import describe
from perfkit.sweep.plan.schedule import Task

REMOVAL_SECONDS = 600


def read_report(trial: Trial, job: int) -> dict[str, Any]:
    """What `ensemble.staging.broadcast` measured, if it got to the end."""
    path = trial.folder / str(job) / "staged.json"
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


class Stage:
    """A context, at whose end the copies are removed."""

    def __init__(self, trial: Trial, job: int, hosts: list[str]) -> None:
        self.trial, self.job, self.scratch = trial, job, trial.folder / str(job)
        self.local = os.path.expandvars(trial.local or tempfile.gettempdir())
        self.root = Path(self.local, f"perfkit-{trial.name}-{job}").expanduser().absolute()
        copies = [(node, i) for i in trial.members(job) for node in trial.slots[i].nodes]
        self.owners = [instance for _, instance in copies]
        """Of each rank that stages."""
        per_node = Counter(node for node, _ in copies)
        self.launch = self._launch([hosts[n] for n in per_node if hosts], max(per_node.values()))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
        if self.launch.hosts and self.launch.hosts != [os.environ.get("SLURMD_NODENAME")]:
            line = launch_line(self.launch, mpi_of(self.launch))
            subprocess.run(
                [*line, "rm", "-rf", str(self.root)],
                env=launcher_environment(self.launch, mpi_of(self.launch)),
                capture_output=True,
                timeout=REMOVAL_SECONDS,
            )

    def paths(self, instance: int) -> dict[str, str]:
        """What each name stands for: a folder, unless its one source is an ordinary file."""
        copy, paths = self.root / str(self.trial.slots[instance].place), {}
        for name, (source, *more) in self.trial.stage.items():
            is_file = not (more or is_archive(source) or os.path.isdir(source))
            paths[name] = str(copy / name / (os.path.basename(source) if is_file else ""))
        return paths

    def run(self) -> dict[int, str]:
        """Why, for each instance that is left without its data."""
        trial, members, barrier = (
            self.trial,
            self.trial.members(self.job),
            self.trial.barrier("staging"),
        )
        if "$" in self.local:
            barrier.flag(members)
            return dict.fromkeys(members, f"--local {self.local} names a variable that is not set.")
        self.launch.start_barrier = barrier.settings(self.job, "ready", len(trial.runs))
        run_together(
            [LaunchGroup(members, self.launch, self.scratch)], barrier, trial.start_timeout
        )
        report = read_report(trial, self.job)
        if report and len(report["problems"]) != len(self.owners):
            problem = "Staging's launcher is not that of mpi4py's MPI. Check --mpiexec."
            return dict.fromkeys(members, problem)
        if report:
            problems = zip(self.owners, report["problems"], strict=True)
            return {instance: problem for instance, problem in problems if problem}
        for instance in members:
            shutil.copyfile(self.launch.output, trial.layout.output(trial.runs[instance]))
        outcome = Outcome.read(self.scratch)
        assert outcome
        if outcome.timed_out:
            return dict.fromkeys(members, "Staging took longer than --timeout. Raise it.")
        why = outcome.problem or f"See the output of its launcher ({outcome.launch_line})."
        return dict.fromkeys(members, f"Staging failed. {why}")

    def _launch(self, hosts: list[str], per_node: int) -> Launch:
        point, ranks = self.trial.point, len(self.owners)
        settings = {
            "sources": self.trial.stage,
            "root": str(self.root),
            "report": str(self.scratch / "staged.json"),
        }
        scale = {"ranks": ranks, "nodes": len(hosts) or 1, "threads": 1}
        point = replace(
            point,
            **scale,  # type: ignore[arg-type]
            plan=replace(point.plan, input=(), before=None, trace=False, sample=False),
            values={**point.values, **scale, "hosts": ",".join(hosts or ["localhost"])},
            command=[
                sys.executable,
                "-m",
                "perfkit.ensemble.staging.broadcast",
                json.dumps(settings),
            ],
        )
        return replace(
            describe(Task(point, "ok", 0), self.trial.layout, 0),
            output=str(self.scratch / "output.log"),
            environment={"OMPI_MCA_mpi_yield_when_idle": "1"},
            ranks_per_node=per_node,
            hosts=hosts or None,
            first_core=None,
        )

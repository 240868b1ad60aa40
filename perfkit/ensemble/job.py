"""One job's part of a trial: `python -m perfkit.ensemble.job TRIAL_FOLDER/JOB`."""

import contextlib
import signal
import sys
import time
from pathlib import Path

from perfkit.ensemble.launch_groups import LaunchGroup, run_together
from perfkit.ensemble.stage import Stage
from perfkit.ensemble.trial import Trial
from perfkit.sweep.launch.files import Outcome
from perfkit.sweep.launch.prepare import prepare
from perfkit.sweep.machine import current_allocation


def run_job(trial: Trial, job: int) -> None:
    hosts, members, barrier = _hosts(), trial.members(job), trial.barrier("work")
    stage = Stage(trial, job, hosts) if trial.stage else None

    def group(instance: int) -> LaunchGroup:
        slot = trial.slots[instance]
        own_hosts = [hosts[node] for node in slot.nodes] if hosts else None
        values = {"hosts": ",".join(own_hosts or ["localhost"])}
        values |= stage.paths(instance) if stage else {}
        task = trial.task(instance, values)
        launch = prepare(task, trial.layout, trial.runs[instance], trial.variables)
        launch.hosts, launch.first_core = own_hosts, slot.first_core
        launch.start_barrier = barrier.settings(
            instance, trial.sync_point, len(trial.runs) * len(slot.nodes)
        )
        launch.environment["PERFKIT_INSTANCE"] = str(instance)
        launch.environment["PERFKIT_SEED"] = str(trial.seed + instance)
        if slot.first_core is None:
            launch.environment["OMPI_MCA_mpi_yield_when_idle"] = "1"
        return LaunchGroup([instance], launch, trial.scratch(instance))

    with stage or contextlib.nullcontext():
        problems = stage.run() if stage and not trial.absent() >= set(members) else {}
        left_out = trial.absent() | set(problems)
        barrier.flag(left_out)
        for instance in left_out.intersection(members):
            Outcome(time.time(), problem=problems.get(instance)).save(trial.scratch(instance))
        if groups := [group(instance) for instance in members if instance not in left_out]:
            run_together(groups, barrier, trial.start_timeout)


def _hosts() -> list[str]:
    return allocation.hosts() if (allocation := current_allocation()) else []


def main(folder: Path) -> None:
    trial = Trial.read(folder.parent)
    if trial is None:
        sys.exit(f"{folder.parent} is gone, so this job has nothing to do")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run_job(trial, int(folder.name))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except KeyboardInterrupt:
        sys.exit(1)

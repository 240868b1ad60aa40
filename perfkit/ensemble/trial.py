"""One attempt at running instances together. Its folder holds all that its jobs need."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from json import loads
from pathlib import Path
from typing import Any

from perfkit.ensemble.slots import Slot
from perfkit.ensemble.start_barrier import StartBarrier
from perfkit.store.layout import Layout
from perfkit.sweep.launch.files import Stored
from perfkit.sweep.plan.options import Plan
from perfkit.sweep.plan.parameters import Value, fill
from perfkit.sweep.plan.points import Point
from perfkit.sweep.plan.schedule import Task
from perfkit.sweep.plan.workloads import find_workload

OWN_VALUES = ("instance", "seed", "hosts")
"""Placeholders that differ between instances."""
PHASES = ("staging", "work")
"""Each has a common start."""


@dataclass
class Trial(Stored):
    FILE = "trial.json"

    name: str
    """New for every attempt, so that no flag of an earlier one is ever seen."""
    study: str
    stored_point: dict[str, Any]
    stored_slots: list[dict[str, Any]]
    runs: list[int]
    seed: int
    """The first instance's. The others count up from it."""
    sync_point: str
    """Where ranks are held: one of `record.start_barrier.SYNC_POINTS`."""
    start_timeout: float
    stage: dict[str, list[str]]
    local: str | None
    full: bool
    variables: dict[str, str]
    """Digests of the environment that it was started from."""
    alone: float | None = None
    """The span of one instance by itself."""

    @property
    def layout(self) -> Layout:
        return Layout(Path(self.study))

    @property
    def folder(self) -> Path:
        return self.layout.scratch(0).with_name(self.name)

    @property
    def point(self) -> Point:
        stored = dict(self.stored_point)
        return Point(Plan(**stored.pop("plan")), **stored)

    @cached_property
    def slots(self) -> list[Slot]:
        return [Slot(**slot) for slot in self.stored_slots]

    @property
    def jobs(self) -> range:
        return range(self.slots[-1].job + 1)

    def create(self) -> None:
        for phase in PHASES:
            self.barrier(phase).create()
        for job in self.jobs:
            (self.folder / str(job)).mkdir()
        replace(self).save(self.folder)  # a copy, which has no cached property

    def is_like(self, other: "Trial") -> bool:
        def request(trial: Trial) -> object:
            point = trial.point
            return point.series, point.ranks, trial.slots, trial.seed, trial.stage, trial.full

        return request(self) == request(other)

    def members(self, job: int) -> range:
        """A job's instances are consecutive."""
        edges = (bisect_left(self.slots, j, key=lambda slot: slot.job) for j in (job, job + 1))
        return range(*edges)

    def scratch(self, instance: int) -> Path:
        return self.layout.scratch(self.runs[instance])

    def barrier(self, phase: str) -> StartBarrier:
        return StartBarrier(self.folder / phase, len(self.runs))

    def absent(self) -> set[int]:
        return set().union(*(self.barrier(phase).absent() or () for phase in PHASES))

    def task(self, instance: int, at_run_time: Mapping[str, Value]) -> Task:
        """`at_run_time` has what only its job knows: its hosts, and where its data is staged."""
        point, plan = self.point, self.point.plan
        own = {"instance": instance, "seed": self.seed + instance, **at_run_time}

        def filled(values: Mapping[str, Any]) -> dict[str, Any]:
            return {k: fill(v, own) if isinstance(v, str) else v for k, v in values.items()}

        values = filled(point.values) | own
        if plan.workload:
            staged = {name: own[name] for name in self.stage if name in own}
            parameters = filled(loads(point.parameters)) | staged
            workload = find_workload(plan.workload)
            command = workload.command(parameters, weak=plan.weak, timed=not self.full)
        else:
            command = [fill(word, values) for word in plan.command]
        return Task(replace(point, values=values, command=command), "ok", instance)

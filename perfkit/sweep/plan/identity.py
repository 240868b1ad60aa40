"""What must stay the same for runs to belong in one study: the program, its files and its timer."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.store.schema import Run
from perfkit.sweep.launch.mpi import linked_libraries
from perfkit.sweep.plan.inputs import CODE, input_files, shell_words
from perfkit.sweep.plan.options import Plan
from perfkit.sweep.plan.parameters import fill
from perfkit.sweep.plan.points import Point
from perfkit.sweep.plan.watched import WatchedFiles
from perfkit.sweep.plan.workloads import find_workload
from perfkit.sweep.provenance import cpu_model

SETTINGS = (
    *("workload", "command", "input", "stdin", "before", "time_regex", "expect", "trace"),
    *("mpiexec", "launcher", "partition", "gpus_per_node", "exclusive", "setup"),
)
HARDWARE = ("-C", "--constraint", "--gres", "--gpu", "--cpu-freq", "--hint", "-p", "--partition")


class ChangedError(PerfkitError):
    """The study holds runs of something else."""

    def __init__(self, what: str, root: Path) -> None:
        self.what = what
        super().__init__(
            f"{root} holds runs from before {what} changed, and new ones would not belong with "
            "them. Give a new --out folder; `perfkit compare` sets the two side by side."
        )


def settings(plan: Plan) -> dict[str, Any]:
    chosen = {name: getattr(plan, name) for name in SETTINGS}
    if plan.piped:
        chosen["stdin"] = f"piped, {hashlib.sha256(plan.piped.encode()).hexdigest()}"
    chosen["sbatch"] = [option for option in plan.sbatch if option.startswith(HARDWARE)]
    chosen |= {name: os.environ.get(name) for name in ("PETSC_OPTIONS", "XLA_FLAGS")}
    chosen["processor"] = cpu_model() if plan.launcher == "local" else None
    chosen["version"] = plan.workload and find_workload(plan.workload).version
    return {
        name: list(value) if isinstance(value, tuple) else value for name, value in chosen.items()
    }


class Identity:
    """Its `stored` form is the `identity` of a sweep in the study's manifest."""

    def __init__(self, root: Path, points: Sequence[Point], earlier: dict[str, Any] | None) -> None:
        self.root, self.plan, self.earlier = root, points[0].plan, earlier
        self.settings = settings(self.plan)
        others = [earlier["settings"]] if earlier else []
        for other in [*others, *map(settings, {id(p.plan): p.plan for p in points}.values())]:
            for name, value in self.settings.items():
                if other.get(name) != value:
                    option = name.replace("_", "-") if name.islower() else name
                    raise ChangedError(f"its {option}", root)

        earlier = earlier or {}
        self.machines = dict(earlier.get("machines", {}))
        for machine in {point.emulation.machine for point in points if point.emulation}:
            if self.machines.setdefault(machine.name, asdict(machine)) != asdict(machine):
                raise ChangedError(f"the machine {machine.name}", root)
        self.programs = dict(earlier.get("programs", {}))
        for word, path in _programs(points).items():
            if self.programs.setdefault(word, path) != path:
                raise ChangedError(f"the file that {word} names", root)

        self.named = {(point.series, point.ranks): _named_paths(point) for point in points}
        self.all_named: set[str] = set().union(*self.named.values())
        self.files = WatchedFiles(self.all_named, earlier)
        self._refuse(self.files.changed())
        self.files.watch(_vital_files(points, self.all_named))

    @property
    def stored(self) -> dict[str, Any]:
        known = {"settings": self.settings, "machines": self.machines, "programs": self.programs}
        return known | self.files.stored()

    def check(self, run: Run, began_ns: int, loaded: Iterable[str]) -> None:
        """Refuse a run if the program has changed. `loaded` is the code that its ranks ran."""
        self._refuse(self.files.changed())
        if run.status == "failed":
            return
        named = self.named.get((run.series, run.ranks), self.all_named)
        self._refuse(self.files.sort_out(named, began_ns))
        for path in filter(os.path.isfile, loaded):
            made_by_before = self.plan.before and os.stat(path).st_ctime_ns >= began_ns
            if not made_by_before and not Path(path).is_relative_to(self.root.resolve()):
                self.files.watch([path])

    def _refuse(self, changed: str | None) -> None:
        if changed:
            raise ChangedError(changed, self.root)


def _programs(points: Sequence[Point]) -> dict[str, str]:
    """The file that each word of the commands names, here and now."""
    found = {word: shutil.which(word) for word in {point.command[0] for point in points}}
    for word in {word for point in points for word in point.command[1:] if word.endswith(CODE)}:
        found[word] = word if os.path.isfile(word) else None
    return {word: os.path.abspath(path) for word, path in found.items() if path}


def _named_paths(point: Point) -> set[str]:
    """Whatever the point's command, a shell line inside it, and `--before` may name."""
    others = (fill(text or "", point.values) for text in (point.plan.before, point.plan.stdin))
    lines = [*(point.command if point.plan.command else ()), *others]
    words = {*lines, *(word for line in lines for word in shell_words(line))}
    return {os.path.abspath(word.rpartition("=")[2]) for word in words if 0 < len(word) < 256}


def _vital_files(points: Sequence[Point], named: set[str]) -> set[str]:
    """Files that no run should change."""
    plan = points[0].plan
    vital = {str(file) for file in input_files(plan.input).values()}
    vital |= {path for path in named if path.endswith(CODE)}
    if not (plan.before and os.sep in points[0].command[0]) or plan.input:
        programs = set(_programs(points).values())
        libraries = (library for program in programs for library in linked_libraries(program))
        vital |= programs | {str(path) for path in libraries if path.is_relative_to(Path.cwd())}
    return vital

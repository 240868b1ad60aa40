"""What must stay the same for runs to belong in one study: the program, its files and its timer."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.sweep.launch.mpi import linked_libraries
from perfkit.sweep.plan.inputs import input_files, shell_words
from perfkit.sweep.plan.options import Plan
from perfkit.sweep.plan.points import Point
from perfkit.sweep.plan.workloads import find_workload
from perfkit.sweep.provenance import cpu_model

SETTINGS = (
    *("workload", "command", "input", "before", "time_regex", "expect", "mpiexec", "trace"),
    *("launcher", "partition", "gpus_per_node", "exclusive", "setup"),
)
LARGEST_HASHED = 1 << 28  # a larger file is known by its size and time
CODE = (".py", ".sh", ".jl", ".R", ".pl")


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
    chosen["processor"] = cpu_model() if plan.launcher == "local" else None
    chosen["version"] = plan.workload and getattr(
        find_workload(plan.workload).entry.dist, "version", ""
    )
    return {
        name: list(value) if isinstance(value, tuple) else value for name, value in chosen.items()
    }


class Identity:
    """Its `stored` form is the `identity` of a sweep in the study's manifest."""

    def __init__(self, root: Path, points: Sequence[Point], earlier: dict[str, Any] | None) -> None:
        self.root = root
        self.stored: dict[str, Any] = {
            "settings": settings(points[0].plan),
            "files": {},
            "outputs": [],
        }
        self.stamps: dict[str, tuple[int, int] | None] = {}
        others = [earlier["settings"]] if earlier else []
        for other in [*others, *map(settings, {id(p.plan): p.plan for p in points}.values())]:
            for name, value in self.stored["settings"].items():
                if other.get(name) != value:
                    raise ChangedError(f"its {name.replace('_', '-')}", root)

        machines = self.stored["machines"] = dict((earlier or {}).get("machines", {}))
        for machine in {point.emulation.machine for point in points if point.emulation}:
            if machines.setdefault(machine.name, asdict(machine)) != asdict(machine):
                raise ChangedError(f"the machine {machine.name}", root)

        self.vital, named = _files(points)
        if earlier:
            self.stored["outputs"] = list(earlier["outputs"])
            self.watch(earlier["files"])
            for path, digest in earlier["files"].items():
                if self.stored["files"].get(path) != digest:
                    raise ChangedError(path, root)
            self._require_same_program(points, earlier)
        self.stored["programs"] = {**(earlier or {}).get("programs", {}), **_programs(points)}
        self.named = named
        self.watch([*self.vital, *named])

    def watch(self, paths: Iterable[str]) -> None:
        for path in set(paths) - set(self.stamps) - set(self.stored["outputs"]):
            if stamp := _stamp(path):
                self.stamps[path], self.stored["files"][path] = stamp, _digest(path)

    def check(self, sources: Iterable[str] = ()) -> None:
        """After a run: refuse it if the program has changed, and note the modules it loaded."""
        for path, stamp in list(self.stamps.items()):
            if _stamp(path) == stamp:
                continue
            if path in self.named:  # a file among the arguments that a run changes is an output
                del self.stamps[path], self.stored["files"][path]
                self.stored["outputs"].append(path)
            elif _stamp(path) and _digest(path) == self.stored["files"][path]:
                self.stamps[path] = _stamp(path)
            else:
                raise ChangedError(path, self.root)
        self.watch(path for path in sources if not Path(path).is_relative_to(self.root.resolve()))
        # A named file that a run has made is an output too.
        made = [path for path in self.named if path not in self.stamps and _stamp(path)]
        self.stored["outputs"] = sorted({*self.stored["outputs"], *made})

    def _require_same_program(self, points: Sequence[Point], earlier: dict[str, Any]) -> None:
        for word, path in _programs(points).items():
            if earlier["programs"].get(word, path) != path:
                raise ChangedError(f"the file that {word} names", self.root)


def _programs(points: Sequence[Point]) -> dict[str, str]:
    """The file that each word of the commands names, here and now."""
    found = {point.command[0]: shutil.which(point.command[0]) for point in points}
    for word in {word for point in points for word in point.command[1:] if word.endswith(CODE)}:
        found[word] = word if os.path.isfile(word) else None
    return {word: os.path.abspath(path) for word, path in found.items() if path}


def _files(points: Sequence[Point]) -> tuple[set[str], set[str]]:
    """Files that no run should change, and other paths that the commands may name."""
    plan = points[0].plan
    words = {word for point in points for word in point.command}
    paths = {os.path.abspath(word.rpartition("=")[2]) for word in words if len(word) < 256}
    paths |= {os.path.abspath(word) for word in shell_words(plan.before)}
    vital = {str(file) for file in input_files(plan.input).values()}
    vital |= {path for path in paths if path.endswith(CODE)}
    if not (plan.before and os.sep in points[0].command[0]) or plan.input:
        programs = set(_programs(points).values())
        vital |= programs
        libraries = (library for program in programs for library in linked_libraries(program))
        vital |= {str(library) for library in libraries if library.is_relative_to(Path.cwd())}
    return vital, paths - vital


def _stamp(path: str) -> tuple[int, int] | None:
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _digest(path: str) -> str:
    if os.path.getsize(path) > LARGEST_HASHED:
        return "size {} time {}".format(*_stamp(path) or ())
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

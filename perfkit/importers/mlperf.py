"""A folder of MLPerf HPC logs: when each training started and stopped, and whether it got there."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from perfkit import mllog
from perfkit.errors import PerfkitError, unknown
from perfkit.importers.files import files_below
from perfkit.store.schema import Run
from perfkit.store.source import Source


class Benchmark(NamedTuple):
    runs: int
    """How many runs a score needs."""
    key: str
    target: float

    def reached(self, value: float) -> bool:
        return 0 < value <= self.target if self.key == "eval_error" else self.target <= value <= 1


BENCHMARKS = {
    "cosmoflow": Benchmark(10, "eval_error", 0.124),
    "deepcam": Benchmark(5, "eval_accuracy", 0.82),
    "oc20": Benchmark(5, "eval_error", 0.036),
    "openfold": Benchmark(10, "eval_accuracy", 0.8),
}
_SHARED = ("submission_benchmark", "number_of_nodes", "accelerators_per_node")
_KEYS = (*_SHARED, mllog.SYNTHETIC, "run_start", "run_stop", "seed", "eval_error", "eval_accuracy")
Events = dict[str, list[mllog.Event]]


@dataclass
class Logs:
    folder: Path
    benchmark: str
    nodes: int
    accelerators: int
    """Per node. This and `nodes` are those of one instance."""
    numbered: bool
    """Whether the logs carry instance numbers, as only those of a throughput run do."""
    instances: pd.DataFrame
    """The `instances` table with a `file` column. A run is `counted` if it reached its target."""


def read_logs(folder: Path) -> Logs | None:
    """The files named result_N.txt below a folder or, if there are none, all that hold events."""
    files = sorted(files_below(folder), key=_natural)
    results = [path for path in files if re.fullmatch(r"result_\d+\.txt", path.name)]
    logs = {path: _events(path) for path in results or filter(_looks_like_log, files)}
    if not any(logs.values()):
        return None
    name, nodes, accelerators = (_shared(key, logs) for key in _SHARED)
    benchmark = str(name or "cosmoflow").lower()
    if benchmark not in BENCHMARKS:
        raise unknown("MLPerf HPC benchmark", benchmark, BENCHMARKS)

    rows = [
        {
            "file": str(path.relative_to(folder)),
            "seed": next((_whole(event.value) for event in log["seed"]), None),
            "start": next((event.time_ms for event in log["run_start"]), None),
            "stop": next((event.time_ms for event in log["run_stop"]), None),
            "reason": _fault(log, BENCHMARKS[benchmark]),
        }
        for path, log in logs.items()
    ]
    table = pd.DataFrame(rows, dtype=object).astype(
        {"seed": "Int64", "start": float, "stop": float}
    )
    table[["start", "stop"]] = (table[["start", "stop"]] - table["start"].min()) / 1000
    numbers = [_whole(re.sub(r"\D", "", path.stem)[:9]) for path in logs]
    distinct = None not in numbers and len(set(numbers)) == len(numbers)
    table = table.assign(
        run=0,
        job=0,
        instance=pd.Series(numbers if distinct else table.index),
        counted=table["reason"].isna(),
    )
    numbered = any("instance_id" in e.metadata for log in logs.values() for e in log["run_start"])
    return Logs(folder, benchmark, _whole(nodes) or 1, _whole(accelerators) or 0, numbered, table)


def _natural(path: Path) -> list[str]:
    return [part.zfill(20) for part in re.split(r"(\d+)", path.name)] + [str(path)]


def _looks_like_log(path: Path) -> bool:
    with path.open("rb") as file:
        return mllog.MARKER.encode() in file.read(2**22)


def _events(path: Path) -> Events:
    log: Events = defaultdict(list)
    for event in mllog.events(path, _KEYS):
        log[event.key].append(event)
    return log


def _whole(value: Any) -> int | None:
    if not re.fullmatch(r"-?\d{1,20}", str(value)):
        return None
    return (int(value) + 2**63) % 2**64 - 2**63  # an unsigned seed keeps its 64 bits


def _shared(key: str, logs: dict[Path, Events]) -> Any:
    found = {str(event.value): path for path, log in logs.items() for event in log[key]}
    if len(found) > 1:
        examples = " and ".join(f"{value!r} in {path}" for value, path in list(found.items())[:2])
        raise PerfkitError(f"The logs differ in {key}: {examples}. Give one result's folder.")
    return next(iter(found), None)


def _fault(log: Events, benchmark: Benchmark) -> str | None:
    """Why a run cannot count. Its own `status` is no evidence: some codes always log success."""
    if any(event.value is not False for event in log[mllog.SYNTHETIC]):
        return "trained on synthetic data, which is never an MLPerf result"
    if not log["run_start"]:
        return "never started: no run_start"
    if not log["run_stop"]:
        return "unfinished: no run_stop"
    if len(log["run_start"]) > 1 or len(log["run_stop"]) > 1:
        return "run_start or run_stop is logged more than once"
    if log["run_stop"][0].time_ms <= log["run_start"][0].time_ms:
        return "run_stop is not after run_start"
    values = [e.value for e in log[benchmark.key] if type(e.value) in (int, float) and e.value > 0]
    if any(map(benchmark.reached, values)):
        return None
    best = min(values, key=lambda value: abs(value - benchmark.target), default=None)
    found = "is never logged" if best is None else f"got to {best:.6g}"
    return f"did not converge: {benchmark.key} {found}, and the target is {benchmark.target}"


class LogFolder(Source):
    """Logs as a source. It has no runs until `with_score` is told which of them count."""

    def __init__(self, logs: Logs) -> None:
        unit = "GPUs" if logs.accelerators else "nodes"
        super().__init__(logs.folder.resolve().name, [], unit=unit)
        self.logs = logs

    def with_score(self, instances: pd.DataFrame, weak: bool, notes: Sequence[str]) -> Source:
        """Trainings side by side make one run. Those of a strong-scaling result are its repeats."""
        if weak:
            kept = instances[instances["counted"]]
            cause = None if len(kept) else "no instance counts"
            spans = [(kept["stop"].max() - kept["start"].min(), cause)]
        else:
            spent = instances["stop"] - instances["start"]
            spans = list(zip(spent, self.logs.instances["reason"], strict=True))
        nodes = self.logs.nodes * (len(instances) if weak else 1)
        scale = nodes * (self.logs.accelerators or 1)
        records = [
            Run(
                run,
                self.logs.benchmark,
                scale,
                nodes,
                kind="weak" if weak else "strong",
                repeat=run,
                status="failed" if cause else "ok",
                cause=cause,
                timer="imported",
                seconds=None if cause else float(seconds),
            )
            for run, (seconds, cause) in enumerate(spans)
        ]
        tables = {"instances": instances} if weak else {}
        return Source(self.name, records, tables, self.unit, notes=notes)

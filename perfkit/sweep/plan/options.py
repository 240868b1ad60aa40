"""What the user asked a sweep to do, from flags or a study file."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError, unknown
from perfkit.store.toml import read_toml
from perfkit.sweep.plan import values
from perfkit.sweep.plan.parameters import Value

LAUNCHERS = ("mpiexec", "mpirun", "srun", "orterun", "prterun", "aprun", "jsrun", "ibrun")


def _option(reader: Callable[[Any], object], default: Any = None) -> Any:
    return field(default=default, metadata={"reader": reader})


def _exported_threads() -> tuple[int]:
    """OpenMP takes a list, whose first count is that of the outermost level."""
    count = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (max(1, int(count)) if count.isdecimal() else 1,)


@dataclass(frozen=True)
class Plan:
    """Each field is an option of `perfkit sweep` and a key of a study file."""

    workload: str | None = _option(values.text)
    command: tuple[str, ...] = _option(values.words, ())
    ranks: tuple[int, ...] = _option(values.counts, ())
    nodes: tuple[int, ...] = _option(values.counts, ())
    ranks_per_node: int | None = _option(values.count)
    threads: tuple[int, ...] = field(
        default_factory=_exported_threads, metadata={"reader": values.counts}
    )
    weak: bool = _option(values.flag, False)
    per_rank: bool = _option(values.flag, False)
    set: Mapping[str, tuple[Value, ...]] = field(
        default_factory=dict, metadata={"reader": values.settings}
    )
    repeat: int = _option(values.count, 3)
    until: float | None = _option(values.share)
    warmup: int = _option(values.amount, 0)
    out: str | None = _option(values.text)
    input: tuple[str, ...] = _option(values.texts, ())
    stdin: str | None = _option(values.text)
    before: str | None = _option(values.text)
    timeout: float | None = _option(values.seconds)
    deadlock_after: float | None = _option(values.seconds)
    time_regex: str | None = _option(values.pattern)
    expect: str | None = _option(values.pattern)
    mpiexec: str | None = _option(values.text)
    trace: bool = _option(values.flag, False)
    trace_events: int | None = _option(values.count)
    emulate: bool = _option(values.flag, False)
    machine: str | None = _option(values.text)
    scalene: bool = _option(values.flag, False)
    scalene_memory: bool = _option(values.flag, False)
    launcher: str = _option(values.text, "local")
    account: str | None = _option(values.line)
    partition: str | None = _option(values.line)
    time_limit: float | None = _option(values.slurm_time)
    gpus_per_node: str | None = _option(values.line)
    exclusive: bool = _option(values.flag, True)
    setup: tuple[str, ...] = _option(values.texts, ())
    sbatch: tuple[str, ...] = _option(values.texts, ())
    max_queued: int = _option(values.count, 20)
    for_result: bool = field(default=False)
    """True for `perfkit run`: one run, whose output is shown and which may oversubscribe."""
    checked: bool = field(default=True)
    """False where the workload's `check` would look for data that is yet to be unpacked."""
    piped: str = field(default="", repr=False)
    """What came through a pipe for rank 0, a character to a byte."""
    stdin_withheld: bool = field(default=False)
    """True where a pipe was left unread, since it may not be meant for the program."""

    @property
    def shares_folder(self) -> bool:
        """Whether runs may write to the same working folder. A workload writes to its job's."""
        return bool(self.command or self.before) and not self.input

    def __post_init__(self) -> None:
        if bool(self.workload) == bool(self.command):
            raise PerfkitError(
                "Give either a workload or a command, as in `perfkit sweep poisson --ranks 1,2` "
                "or `perfkit sweep --ranks 1,2 -- python solver.py`."
            )
        if self.command and Path(self.command[0]).name.partition(".")[0] in LAUNCHERS:
            raise PerfkitError(
                f"Leave {self.command[0]} out of the command: perfkit starts the ranks itself. "
                "A launch line of your own goes in --mpiexec."
            )
        if self.launcher not in ("local", "slurm"):
            raise unknown("launcher", self.launcher, ("local", "slurm"))
        if self.nodes and (self.ranks or not self.ranks_per_node):
            raise PerfkitError("--nodes goes with --ranks-per-node, in place of --ranks.")
        if self.time_regex and re.compile(self.time_regex).groups != 1:
            raise PerfkitError(
                "--time-regex needs exactly one group, around the seconds, "
                r"as in 'Loop time of (\S+)'. Write any other group as (?:...)."
            )
        queueing = (self.account, self.partition, self.time_limit, self.gpus_per_node, self.setup)
        if self.launcher != "slurm" and any((*queueing, self.sbatch)):
            raise PerfkitError("Options for Slurm jobs were given. Add --launcher slurm.")


def make_plan(options: Mapping[str, Any]) -> Plan:
    readers = {f.name: f.metadata["reader"] for f in fields(Plan) if f.metadata}
    given = {}
    for key, value in options.items():
        name = key.lower().replace("-", "_")
        if name not in readers:
            raise unknown("option", key, (name.replace("_", "-") for name in readers))
        read = readers[name]
        try:
            given[name] = read(value)
        except (TypeError, ValueError, re.error) as error:
            cause = f" ({error})" if isinstance(error, re.error) else ""
            raise PerfkitError(
                f"{name.replace('_', '-')} cannot be {value!r:.80}{cause}. Give {read.__doc__}."
            ) from None
    return Plan(**given)


def read_study_file(path: Path, overrides: Mapping[str, Any]) -> list[Plan]:
    """One plan, or one for each `[[sweep]]` table, which adds to the keys at the top."""
    shared = read_toml(path, "study file")
    sweeps = shared.pop("sweep", [{}])
    sweeps = sweeps if isinstance(sweeps, list) else [sweeps]
    if not sweeps or not all(isinstance(sweep, dict) for sweep in sweeps):
        raise PerfkitError(f"{path}: `sweep` must be a table. Start each with [[sweep]].")
    try:
        return [make_plan(_merged(shared, sweep, overrides)) for sweep in sweeps]
    except PerfkitError as error:
        raise PerfkitError(f"{path}: {error}") from None


def _merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            name = key.lower().replace("-", "_")
            both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | value if both_tables else value
    return merged

"""A machine description: a small TOML file, or one of those in `machines/`."""

import math
from collections.abc import Iterator
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError, unknown
from perfkit.store.toml import read_toml

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("machines").glob("*.toml"))}
DEFAULT = "generic"
# The least and most of each number, which catch a wrong unit.
RANGES = {
    "cores_per_node": (1, 1e6),
    "core_speed": (0.01, 100),
    "memory_slowdown": (1, 100),
    "call_us": (0, 1e4),
    "eager_bytes": (0, 1e12),
    "benchmark_seconds": (1e-6, 1e3),
    "latency_us": (0, 1e7),
    "gigabytes_per_second": (1e-6, 1e5),
}


@dataclass(frozen=True)
class Link:
    latency_us: float
    """Half the round trip of an empty message."""
    gigabytes_per_second: float

    @property
    def latency(self) -> float:
        return self.latency_us / 1e6

    @property
    def per_byte(self) -> float:
        return 1e-9 / self.gigabytes_per_second


@dataclass(frozen=True, kw_only=True)
class Machine:
    name: str
    cores_per_node: int
    core_speed: float = 1.0
    """Against a core of the machine that records the program."""
    memory_slowdown: float = 1.0
    """How much longer work takes when all of a node's cores are busy."""
    call_us: float = 0.1
    """What any MPI call costs its caller."""
    eager_bytes: int = 4096
    """A larger message waits until its receive is posted."""
    benchmark_seconds: float | None = None
    """What one core took in `perfkit machine`, from which another machine's speed is found."""
    inside: Link
    between: Link | None = None
    """One node's link to the others, which its ranks share."""

    @classmethod
    def of(cls, described: dict[str, Any]) -> "Machine":
        """Undoes `dataclasses.asdict`."""
        return cls(**{k: Link(**v) if isinstance(v, dict) else v for k, v in described.items()})  # type: ignore[arg-type]

    def per_node(self, ranks: int, ranks_per_node: int | None = None) -> int:
        """The ranks on the fullest node."""
        most = min(ranks, ranks_per_node or self.cores_per_node)
        if most > self.cores_per_node:
            raise PerfkitError(
                f"A node of {self.name} has {self.cores_per_node} cores, too few for {most} ranks. "
                "Lower --ranks-per-node, or name another --machine."
            )
        if ranks > most and not self.between:
            raise PerfkitError(
                f"{ranks} ranks take several nodes of {self.name}, which describes no network. "
                "Add a [between] table to it, or measure it on two nodes."
            )
        return most

    def work_scale(self, per_node: int, recorded_cores: int) -> float:
        """By how much CPU time grows. It was recorded with some cores already competing."""
        there, here = (
            max(1, self.memory_slowdown * min(cores, self.cores_per_node) / self.cores_per_node)
            for cores in (per_node, recorded_cores)
        )
        return there / here / self.core_speed

    def as_toml(self) -> str:
        lines = list(_numbers(self))
        for name, link in vars(self).items():
            if isinstance(link, Link):
                lines += ["", f"[{name}]", *_numbers(link)]
        return "\n".join(lines) + "\n"


def _numbers(table: Machine | Link) -> Iterator[str]:
    for key, value in vars(table).items():
        if isinstance(value, int | float):
            yield f"{key} = {value:{'d' if isinstance(value, int) else '.4g'}}"


_INSTANT = Link(0, math.inf)
IDEAL = Machine(
    name="ideal", cores_per_node=1 << 31, call_us=0, eager_bytes=1 << 15, inside=_INSTANT
)
"""The recorded cores, on a network that takes no time."""


def find_machine(name: str) -> Machine:
    path = Path(name) if Path(name).is_file() else SHIPPED.get(name.lower())
    if path is None:
        if name.lower().endswith(".toml"):
            raise PerfkitError(f"The machine file {name} does not exist. Check its path.")
        raise PerfkitError(f"{unknown('machine', name, SHIPPED)} Or give the path of a TOML file.")
    table = read_toml(path, "machine file")
    try:
        return Machine(name=path.stem, **_checked(table, Machine, "the file"))
    except PerfkitError as error:
        raise PerfkitError(f"{path}: {error}") from None


def _checked(table: Any, kind: type[Machine | Link], place: str) -> dict[str, Any]:
    keys = {field.name: field for field in fields(kind) if field.name != "name"}
    if not isinstance(table, dict):
        raise PerfkitError(f"{place} must be a table. Give it the keys {' and '.join(keys)}.")
    values: dict[str, Any] = {}
    for spelt, value in table.items():
        key = spelt.lower().replace("-", "_")
        if key not in keys:
            raise unknown(f"key in {place}:", spelt, keys)
        if key not in RANGES:
            values[key] = Link(**_checked(value, Link, f"[{key}]"))
            continue
        (least, most), whole = RANGES[key], keys[key].type is int
        if type(value) not in (int, float) or not least <= value <= most or (whole and value % 1):
            raise PerfkitError(
                f"{key} cannot be {value!r:.80}. "
                f"Give a {'whole ' * whole}number from {least:g} to {most:g}, without quotes."
            )
        values[key] = int(value) if whole else float(value)
    for key, field in keys.items():
        if field.default is MISSING and key not in values:
            raise PerfkitError(
                f"{place} lacks {key}. `perfkit machine {DEFAULT}` shows an example."
            )
    return values

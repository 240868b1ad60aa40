"""A machine description: a small TOML file, or one of those in `machines/`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from perfkit.errors import PerfkitError, unknown
from perfkit.store.toml import read_toml
from perfkit.validation import validated

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("machines").glob("*.toml"))}
MEMORY_BOUND = 3.4
"""The most that a full node is taken to slow its cores, if its description does not say."""


def _number(least: float, most: float) -> Any:
    """The limits catch a wrong unit."""
    remedy = f"a number from {least:g} to {most:g}, without quotes"
    return Field(ge=least, le=most, strict=True, description=remedy)


def _whole(least: int, most: int) -> Any:
    remedy = f"a whole number from {least:,} to {most:,}"
    return Field(ge=least, le=most, description=remedy)


_Whole = Annotated[
    int, BeforeValidator(lambda value: value if type(value) in (int, float) else None)
]
_TABLE = Field(description="a table with latency_us and gigabytes_per_second")


@dataclass(frozen=True)
class Link:
    latency_us: Annotated[float, _number(0, 1e7)]
    """Half the round trip of an empty message."""
    gigabytes_per_second: Annotated[float, _number(1e-6, 1e5)]

    @property
    def latency(self) -> float:
        return self.latency_us / 1e6

    @property
    def per_byte(self) -> float:
        return 1e-9 / self.gigabytes_per_second


@dataclass(frozen=True, kw_only=True)
class Machine:
    name: str
    cores_per_node: Annotated[_Whole, _whole(1, 10**6)]
    core_speed: Annotated[float, _number(0.01, 100)] = 1.0
    """Against a core of the machine that records the program."""
    memory_slowdown: Annotated[float | None, _number(1, 100)] = None
    """How much longer work takes when all of a node's cores are busy, if that is known."""
    call_us: Annotated[float, _number(0, 1e4)] = 0.1
    """What any MPI call costs its caller."""
    eager_bytes: Annotated[_Whole, _whole(0, 10**12)] = 4096
    """A larger message waits until its receive is posted."""
    benchmark_seconds: Annotated[float | None, _number(1e-6, 1e3)] = None
    """What one core took in `perfkit machine`, from which another machine's speed is found."""
    inside: Annotated[Link, _TABLE]
    between: Annotated[Link | None, _TABLE] = None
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
        slowdown = self.memory_slowdown or 1
        there, here = (
            max(1, slowdown * min(cores, self.cores_per_node) / self.cores_per_node)
            for cores in (per_node, recorded_cores)
        )
        return there / here / self.core_speed

    def contention_range(self, per_node: int, recorded_cores: int) -> tuple[float, float]:
        """Multiples of `work_scale`: for work that stays in cache, and work bound by memory."""
        if self.memory_slowdown:
            applied = self.work_scale(per_node, recorded_cores) * self.core_speed
            return min(1, 1 / applied), max(1, 1 / applied)
        ratio = min(MEMORY_BOUND, max(per_node / recorded_cores, 1 / MEMORY_BOUND))
        return min(1, ratio), max(1, ratio)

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
        return validated(Machine, table, "key", name=path.stem)
    except PerfkitError as error:
        raise PerfkitError(f"{path}: {error}") from None

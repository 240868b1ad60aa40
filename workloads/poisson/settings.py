"""The workload's parameters, and their checks."""

from dataclasses import dataclass
from math import inf
from typing import Literal

from perfkit import PerfkitError
from perfkit.workloads.poisson.layout import Decomposition


@dataclass(frozen=True)
class PoissonSettings:
    grid: int = 300
    """Interior points per side: of the whole grid, or of each rank's block if weak."""
    steps: int | None = None
    """Evaluations of the loss and its gradient: 10 in a sweep, otherwise at most 600."""
    method: Literal["fast", "paper"] = "fast"
    """With "paper", each solve builds a standalone BoomerAMG, the adjoint's on a transpose."""
    observed: float = 1.0
    """The fraction of the points at which u is observed, chosen at random."""
    noise: float = 0.0
    """The observations' standard deviation, relative to the root mean square of u."""
    rtol: float = 1e-8
    """The relative residual of each solve."""

    def __post_init__(self) -> None:
        for name, valid, remedy in [
            ("grid", self.grid >= 2, "at least 2 points per side"),
            ("steps", self.steps is None or self.steps >= 1, "at least 1"),
            ("method", self.method in ("fast", "paper"), "fast or paper"),
            ("observed", 0 < self.observed <= 1, "a fraction above 0 and at most 1"),
            ("noise", 0 <= self.noise < inf, "0 or more, such as 0.01 for 1%"),
            ("rtol", 0 < self.rtol < 1, "a tolerance between 0 and 1"),
        ]:
            if not valid:
                raise PerfkitError(f"poisson's {name} is {getattr(self, name)!r}. Choose {remedy}.")

    def check(self, ranks: int, weak: bool) -> None:
        layout = Decomposition.of(self.grid, ranks, weak)
        if round(self.observed * layout.points) < 1:
            raise PerfkitError(
                f"observed={self.observed} leaves none of the {layout.points} points. Raise it."
            )

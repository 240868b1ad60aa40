"""Recover the coefficient κ in ∇·(κ∇u) = f from observations of u."""

from dataclasses import dataclass
from typing import ClassVar

from perfkit import Job, region
from perfkit.workloads.poisson.settings import PoissonSettings

TIMED_STEPS = 10
INVERSION_STEPS = 600


@dataclass(frozen=True)
class Poisson(PoissonSettings):
    """Fit a network for κ by L-BFGS, differentiating through a distributed multigrid solve."""

    requires: ClassVar = ("jax", "mpi4py", "petsc4py")
    extra: ClassVar = "poisson"

    def run(self, job: Job) -> None:
        with region("startup", "startup"):
            from perfkit.workloads.poisson.inversion import Inversion

            inversion = Inversion(self, job)
        if job.timed:
            inversion.time(self.steps or TIMED_STEPS)
        else:
            inversion.invert(self.steps or INVERSION_STEPS)

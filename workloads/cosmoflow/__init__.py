"""MLPerf HPC's CosmoFlow: estimate four cosmological parameters from a cube of dark matter."""

from dataclasses import dataclass
from typing import ClassVar

from perfkit import Job, region
from perfkit.workloads.cosmoflow.settings import CosmoFlowSettings

TIMED_STEPS = 10


@dataclass(frozen=True)
class CosmoFlow(CosmoFlowSettings):
    """Train a 3-D convolutional network, with the batch and each sample split among the ranks."""

    requires: ClassVar = ("jax", "mpi4py", "numba", "isal", "google_crc32c")
    extra: ClassVar = "cosmoflow"

    def run(self, job: Job) -> None:
        with region("startup", "startup"):
            from perfkit.workloads.cosmoflow.training import Training

            training = Training(self, job, self.steps or (TIMED_STEPS if job.timed else None))
        if job.timed:
            training.time()
        else:
            training.train()

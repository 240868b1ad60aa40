"""The workload's parameters, and their checks."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Literal

from perfkit import PerfkitError
from perfkit.workloads.cosmoflow.layout import Partition

REAL_SIZE = 128
SYNTHETIC_SIZE = 32


@dataclass(frozen=True)
class CosmoFlowSettings:
    size: int | None = None
    """Voxels per side: 128 with `data`, otherwise 32."""
    batch: int = 16
    """Samples in a step: over all ranks, or for each rank if weak."""
    steps: int | None = None
    """Training steps: 10 in a sweep, otherwise until `target` or `epochs` is reached."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the convolutions' activations. Weights stay in float32."""
    data: str | None = None
    """A folder with train/ and validation/ of .tfrecord files. Without it, data is synthetic."""
    samples: int | None = None
    """Training samples to use, with an eighth as many for validation. All of `data` by default."""
    split_depth: int = 1
    """Ranks that share each sample along its depth."""
    split_height: int = 1
    """Ranks that share each sample along its height."""
    overlap: Literal["auto", "always", "never"] = "auto"
    """Whether gradients are summed during the backward pass. "auto" times both ways first."""
    epochs: int = 128
    """The most passes over the training samples."""
    target: float = 0.124
    """The validation mean absolute error at which training stops."""
    learning_rate: float | None = None
    """The rate after warm-up: 0.001 × batch / 64 on real data, as in the reference."""
    dropout: float = 0.5
    """The fraction of the dense layers' outputs that each training step drops."""
    checkpoint: str | None = None
    """The file that `perfkit run` saves to after each epoch: by default, one kept with the run."""
    resume: str | None = None
    """A checkpoint to continue from."""

    def __post_init__(self) -> None:
        rate = self.learning_rate
        for name, valid, remedy in [
            ("size", self.side in (8, 16, *range(32, 513, 32)), "8, 16, or 32, 64, 96 ... 512"),
            ("batch", self.batch >= 1, "at least 1"),
            ("steps", self.steps is None or self.steps >= 1, "at least 1"),
            ("precision", self.precision in ("float32", "bfloat16"), "float32 or bfloat16"),
            ("samples", self.samples is None or self.samples >= 1, "at least 1"),
            ("split_depth", self.split_depth >= 1, "at least 1"),
            ("split_height", self.split_height >= 1, "at least 1"),
            ("overlap", self.overlap in ("auto", "always", "never"), "auto, always or never"),
            ("epochs", self.epochs >= 1, "at least 1"),
            ("target", 0 <= self.target < inf, "0 or more"),
            ("learning_rate", rate is None or 0 < rate < inf, "a rate above 0"),
            ("dropout", 0 <= self.dropout < 1, "a fraction from 0 to below 1"),
        ]:
            if not valid:
                value = getattr(self, name)
                raise PerfkitError(f"cosmoflow's {name} is {value!r}. Choose {remedy}.")

    @property
    def side(self) -> int:
        if self.size is None:
            return SYNTHETIC_SIZE if self.data is None else REAL_SIZE
        return self.size

    def path(self, name: Literal["data", "checkpoint", "resume"]) -> Path | None:
        given = getattr(self, name)
        return None if given is None else Path(given).expanduser().resolve()

    def files(self, part: str) -> Iterator[str]:
        """The samples of `data` for "train" or "validation", in no order."""
        return glob.iglob(f"{glob.escape(str(self.path('data')))}/{part}/*.tfrecord")

    def layout(self, ranks: int, weak: bool) -> Partition:
        batch = self.batch * (ranks if weak else 1)
        return Partition(self.side, batch, ranks, (self.split_depth, self.split_height))

    def check(self, ranks: int, weak: bool) -> None:
        batch = self.layout(ranks, weak).batch
        data, checkpoint, resume = self.path("data"), self.path("checkpoint"), self.path("resume")
        if self.samples is not None and self.samples < batch:
            raise PerfkitError(
                f"samples={self.samples} does not fill one batch of {batch}. "
                "Use more samples or a smaller batch."
            )
        for part in ("train", "validation"):
            if data and not any(self.files(part)):
                raise PerfkitError(
                    f"{data / part} has no .tfrecord files. Set data to the folder that holds "
                    "train/ and validation/, or leave it out for synthetic data."
                )
        if resume and not resume.is_file():
            raise PerfkitError(f"There is no file {resume}. Set resume to a run's checkpoint.npz.")
        if checkpoint and checkpoint != resume and checkpoint.exists():
            raise PerfkitError(
                f"{checkpoint} exists, and saving there would replace it. "
                "Name a new file as the checkpoint, or set resume to it as well."
            )

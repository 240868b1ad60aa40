"""Which files make up each batch, and reading a rank's share of them ahead of time."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfkit import PerfkitError, region
from perfkit.workloads.cosmoflow import synthetic, tfrecord
from perfkit.workloads.cosmoflow.architecture import CHANNELS, TARGETS
from perfkit.workloads.cosmoflow.layout import Partition
from perfkit.workloads.cosmoflow.settings import CosmoFlowSettings

if TYPE_CHECKING:
    from mpi4py import MPI

AHEAD = 2  # batches


class Batch(NamedTuple):
    """A rank's block of its replica's samples, with a border of one voxel."""

    counts: NDArray[np.int16]
    targets: NDArray[np.float32]
    filled: int
    """How many samples are real. Validation's last batch may end in empty ones."""


@dataclass(frozen=True)
class Dataset:
    train: Sequence[str]
    validation: Sequence[str]
    synthetic: bool
    layout: Partition
    rank: int

    @classmethod
    def find(cls, settings: CosmoFlowSettings, layout: Partition, world: "MPI.Comm") -> "Dataset":
        folder, samples = settings.path("data"), settings.samples
        if folder is None:
            samples = samples or max(synthetic.default_samples(layout.size), layout.batch)
            train = synthetic.files(layout.size, "train", samples)
            validation = synthetic.files(layout.size, "validation", -(-samples // 8))
            return cls(train, validation, True, layout, world.rank)
        names = None
        if world.rank == 0:  # one listing, to spare a parallel file system
            names = [sorted(settings.files(part)) for part in synthetic.PARTS]
        train, validation = world.bcast(names)
        if len(train) < (samples or layout.batch):
            raise PerfkitError(
                f"{folder / 'train'} has {len(train)} samples, and {samples or layout.batch} are "
                f"needed. Lower {'samples' if samples else 'batch'}."
            )
        if samples:
            train, validation = train[:samples], validation[: -(-samples // 8)]
        labelled = world.rank == 0 and tfrecord.read(Path(train[0]), layout.size).synthetic
        return cls(train, validation, world.bcast(labelled), layout, world.rank)

    @property
    def steps_per_epoch(self) -> int:
        return len(self.train) // self.layout.batch

    def training_batches(self, seed: int, first_step: int) -> Iterator[list[str]]:
        """Each step's files for all ranks: shuffled for every epoch, and the same in any layout."""
        first_epoch, skipped = divmod(first_step, self.steps_per_epoch)
        for epoch in count(first_epoch):
            order = np.random.default_rng([seed, 1, epoch]).permutation(len(self.train))
            whole = order[: self.steps_per_epoch * self.layout.batch]
            for batch in whole.reshape(self.steps_per_epoch, -1)[skipped:]:
                yield [self.train[index] for index in batch]
            skipped = 0

    def validation_batches(self) -> list[Sequence[str]]:
        size = self.layout.batch
        return [self.validation[i : i + size] for i in range(0, len(self.validation), size)]

    def read(self, files: Sequence[str]) -> Batch:
        """This rank's share of a batch."""
        mine, block = self.layout.samples(self.rank), self.layout.block(self.rank)
        samples = mine.stop - mine.start
        counts = np.zeros((samples, *(len(axis) + 2 for axis in block), CHANNELS), np.int16)
        targets = np.zeros((samples, TARGETS), np.float32)
        source = [slice(max(a.start - 1, 0), min(a.stop + 1, self.layout.size)) for a in block]
        target = [
            slice(part.start - axis.start + 1, part.stop - axis.start + 1)
            for part, axis in zip(source, block, strict=True)
        ]
        for i, path in enumerate(files[mine]):
            sample = tfrecord.read(Path(path), self.layout.size)
            if sample.synthetic and not self.synthetic:
                raise PerfkitError(f"{path} is a synthetic sample among real ones. Remove it.")
            counts[i][tuple(target)], targets[i] = sample.counts[tuple(source)], sample.targets
        return Batch(counts, targets, len(files[mine]))


class Prefetcher:
    """Reads batches on another thread. Waiting for one is the region "input"."""

    def __init__(self, dataset: Dataset, batches: Iterable[Sequence[str]]) -> None:
        thread, read = ThreadPoolExecutor(1, "prefetch"), region("read", "io")(dataset.read)
        self._later = (thread.submit(read, files) for files in batches)
        self._ahead = deque(islice(self._later, AHEAD))

    def wait(self) -> None:
        """Until the next batch is there."""
        self._ahead[0].result()

    def take(self) -> Batch:
        with region("input", "io"):
            batch = self._ahead.popleft().result()
            self._ahead.extend(islice(self._later, 1))
        return batch

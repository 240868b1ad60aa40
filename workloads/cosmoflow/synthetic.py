"""Generated density fields, for machines without MLPerf's data. They are not a simulation."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from perfkit import PerfkitError
from perfkit.workloads.cosmoflow import tfrecord
from perfkit.workloads.cosmoflow.architecture import CHANNELS, TARGETS

if TYPE_CHECKING:
    from mpi4py import MPI

VERSION = 1  # names the cache: raise it when `sample` changes
PARTS = ("train", "validation")


def default_samples(size: int) -> int:
    """Fewer for larger samples, which keeps their files within about 200 MB up to 128³."""
    return min(1024, max(32, 2**25 // size**3))


def sample(size: int, part: str, index: int) -> tfrecord.Sample:
    """A log-normal field at four redshifts.

    The targets stand in for Ωm, σ8, ns and H0: they set its mean density, its contrast, the slope
    of its power spectrum, and how fast the contrast falls with redshift.
    """
    random = np.random.default_rng([PARTS.index(part), index])
    targets = random.uniform(-1, 1, TARGETS).astype(np.float32)
    density, contrast, slope, growth = map(float, targets)

    k = np.fft.fftfreq(size).astype(np.float32) ** 2
    k_squared = k[:, None, None] + k[:, None] + k[: size // 2 + 1]
    k_squared[0, 0, 0] = np.inf
    power = k_squared ** (-1 + 0.9 * slope)
    noise = np.fft.rfftn(random.standard_normal((size,) * 3, np.float32))
    field = np.fft.irfftn(noise * np.sqrt(power), (size,) * 3, (0, 1, 2))
    field /= field.std()

    redshift = np.linspace(0, 1, CHANNELS, dtype=np.float32)
    sigma = (1.2 + 0.6 * contrast) * (1 - (0.5 + 0.45 * growth) * redshift)
    expected = 4 * 3**density * np.exp(sigma * field[..., None] - sigma**2 / 2)
    counts = np.minimum(expected + random.random(expected.shape, np.float32), 2**15 - 1)
    return tfrecord.Sample(counts.astype(np.int16), targets, synthetic=True)


def files(size: int, part: str, count: int) -> list[str]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "perfkit" / f"cosmoflow-synthetic-{VERSION}" / str(size) / part
    return [f"{folder}/{index:07}.tfrecord" for index in range(count)]


def generate(size: int, wanted: Iterable[str], world: "MPI.Comm", node: "MPI.Comm") -> None:
    """Write those of `files` that are missing, as a team. All ranks pass the same ones."""
    paths = sorted(set(wanted))
    # The second round finds work only where nodes do not share the cache.
    for team in (world, node):
        for path in map(Path, paths[team.rank :: team.size]):
            try:
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    tfrecord.write(path, sample(size, path.parent.name, int(path.stem)))
            except OSError as error:
                raise PerfkitError(
                    f"Cannot keep synthetic data in {path.parent}: {error.strerror}. "
                    "Set XDG_CACHE_HOME to a writable folder with free space."
                ) from None
        team.Barrier()

"""How the ranks share a batch: each replica takes some samples, and splits each among its ranks."""

from dataclasses import dataclass
from math import prod

from perfkit import PerfkitError
from perfkit.workloads.cosmoflow.architecture import convolutions


@dataclass(frozen=True)
class Partition:
    """A replica's ranks are consecutive, so that halos tend to stay within a node."""

    size: int
    batch: int
    """Over all ranks."""
    ranks: int
    split: tuple[int, int] = (1, 1)
    """A replica's ranks along a sample's depth and height."""

    def __post_init__(self) -> None:
        split = "split_depth={} and split_height={}".format(*self.split)
        if self.ranks % self.members:
            raise PerfkitError(
                f"With {split}, {self.members} ranks share each sample, which does not divide "
                f"{self.ranks} ranks. Use a multiple of {self.members} ranks, or split_depth=ranks."
            )
        if not self.split_convolutions:
            raise PerfkitError(
                f"{split} do not cut {self.size} voxels into equal blocks of an even length. "
                f"Choose divisors of {self.size // 2}."
            )
        if self.batch < self.replicas:
            raise PerfkitError(
                f"batch={self.batch} leaves some of the {self.ranks} ranks without a sample. Raise "
                f"it to {self.replicas}, sweep with --weak, or set split_depth=ranks."
            )

    @property
    def members(self) -> int:
        """The ranks of one replica."""
        return prod(self.split)

    @property
    def replicas(self) -> int:
        return self.ranks // self.members

    @property
    def split_convolutions(self) -> int:
        """How many layers can pool within a rank's block. Later ones run on the whole sample."""
        return sum(
            all(self.size % (parts * 2 ** (layer + 1)) == 0 for parts in self.split)
            for layer in range(convolutions(self.size))
        )

    def samples(self, rank: int) -> slice:
        """A rank's part of the batch."""
        replica = rank // self.members
        return slice(*(self.batch * r // self.replicas for r in (replica, replica + 1)))

    def block(self, rank: int) -> tuple[range, range, range]:
        """A rank's voxels of each sample, along depth, height and width."""
        depth, height = (self.size // parts for parts in self.split)
        d, h = divmod(rank % self.members, self.split[1])
        return (
            range(d * depth, (d + 1) * depth),
            range(h * height, (h + 1) * height),
            range(self.size),
        )

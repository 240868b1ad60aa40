"""The grid, and its division into one block per rank."""

from dataclasses import dataclass
from math import isqrt

from perfkit import PerfkitError


@dataclass(frozen=True)
class Decomposition:
    """Pairs are (y, x). Ranks, and the points of a block, are numbered row by row.

    The ranks form the most nearly square grid that their number allows: 6 are 3×2, and 7 are 7×1.
    """

    shape: tuple[int, int]
    dims: tuple[int, int]

    @classmethod
    def of(cls, grid: int, ranks: int, weak: bool) -> "Decomposition":
        across = max(n for n in range(1, isqrt(ranks) + 1) if ranks % n == 0)
        dims = ranks // across, across
        if weak:
            return cls((grid * dims[0], grid * dims[1]), dims)
        if grid < dims[0]:
            raise PerfkitError(
                f"A grid of {grid} points per side cannot be split over {dims[0]}×{dims[1]} ranks. "
                f"Use fewer ranks, or a grid of at least {dims[0]}."
            )
        return cls((grid, grid), dims)

    @property
    def points(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def spacing(self) -> float:
        """The same along both axes. The domain's height is 1, and it is square if the grid is."""
        return 1 / (self.shape[0] + 1)

    @property
    def width(self) -> float:
        return (self.shape[1] + 1) * self.spacing

    def edges(self, axis: int) -> list[int]:
        """The first point of each block along an axis, and then the end of the last."""
        return [i * self.shape[axis] // self.dims[axis] for i in range(self.dims[axis] + 1)]

    def block(self, rank: int) -> tuple[range, range]:
        (i, j), y, x = divmod(rank, self.dims[1]), self.edges(0), self.edges(1)
        return range(y[i], y[i + 1]), range(x[j], x[j + 1])

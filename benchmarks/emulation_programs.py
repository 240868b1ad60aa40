"""Two small programs that emulation.py validates against: `emulation_programs.py NAME`."""

import sys

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD


def stencil(side: int = 400, steps: int = 1000) -> None:
    """Jacobi sweeps on a strip of the grid, with a halo exchange and a norm in each."""
    grid = np.random.default_rng(world.rank).random((side + 2, side + 2))
    inner, new, norm = grid[1:-1, 1:-1], np.empty((side, side)), np.zeros(1)
    up, down = (world.rank - 1) % world.size, (world.rank + 1) % world.size
    for _ in range(steps):
        receives = [world.Irecv(grid[0], up, 0), world.Irecv(grid[-1], down, 1)]
        MPI.Request.Waitall(
            [*receives, world.Isend(grid[-2], down, 0), world.Isend(grid[1], up, 1)]
        )
        np.add(grid[:-2, 1:-1], grid[2:, 1:-1], out=new)
        new += grid[1:-1, :-2]
        new += grid[1:-1, 2:]
        np.multiply(new, 0.25, out=inner)
        norm[0] = inner[0].sum()
        world.Allreduce(MPI.IN_PLACE, norm)


def imbalanced(steps: int = 100) -> None:
    """In each step another rank has four times the work."""
    values = np.random.default_rng(world.rank).random(100_000)
    for step in range(steps):
        repeats = 4 if step % world.size == world.rank else 1
        world.allreduce(sum(np.sin(values * n).sum() for n in range(1, 2 * repeats + 1)))


if __name__ == "__main__":
    {"stencil": stencil, "imbalanced": imbalanced}[sys.argv[1]]()

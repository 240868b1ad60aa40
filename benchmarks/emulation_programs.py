"""Small programs that emulation.py validates against: `emulation_programs.py NAME [NUMBER...]`."""

import sys

import numpy as np
from mpi4py import MPI

import perfkit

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


def laplacian(side: int):
    from scipy import sparse

    line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
    return sparse.kronsum(line, line, "csr")


def product(side: int, steps: int, comm: MPI.Comm = world) -> None:
    """A sparse product of side x side unknowns per rank, a ring exchange and an allreduce."""
    matrix, vector, edge, norm = laplacian(side), np.ones(side**2), np.ones(side), np.zeros(1)
    after, before = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    world.Barrier(), perfkit.ready()
    for _ in range(steps):
        result = matrix @ vector
        comm.Sendrecv(result[:side], after, recvbuf=edge, source=before)
        comm.Allreduce(MPI.IN_PLACE, norm)


def product_pairs(side: int, steps: int) -> None:
    product(side, steps, world.Split(world.rank // 2))


def hypre_pairs(side: int, steps: int) -> None:
    """Each pair of ranks solves its own problem of side x side unknowns with BoomerAMG."""
    from petsc4py import PETSc

    pair = world.Split(world.rank // 2)
    right = PETSc.Vec().createMPI(side**2, comm=pair)
    rows = laplacian(side)[slice(*right.getOwnershipRange())]
    matrix = PETSc.Mat().createAIJ(side**2, csr=(rows.indptr, rows.indices, rows.data), comm=pair)
    right.set(1)
    solution, solver = right.duplicate(), PETSc.KSP().create(pair)
    solver.setOperators(matrix), solver.setType("cg"), solver.getPC().setType("hypre")
    solver.setUp(), world.Barrier(), perfkit.ready()
    for _ in range(steps):
        solver.solve(right, solution)


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))

"""Milliseconds for every function of perfkit.adjoint, as a rank's array grows.

    mpiexec --bind-to core -n 2 python benchmarks/adjoint_functions.py

Each cell has the function under `jit`, the same with its gradient, and one eager call. Arrays are
square blocks of doubles, and the matrix is the five-point Laplacian on them.
"""

import os
import time

os.environ["OMP_NUM_THREADS"] = "1"

import jax
import numpy as np
from mpi4py import MPI
from scipy import sparse

from perfkit import adjoint

SIDES = (32, 320, 1012)
WORLD = MPI.COMM_WORLD
NEXT, LAST = (WORLD.rank + 1) % WORLD.size, (WORLD.rank - 1) % WORLD.size


def milliseconds(function, *arguments, times=5):
    """The median of the slowest rank's times, after one call to compile."""
    found = []
    for _ in range(1 + times):
        WORLD.Barrier()
        start = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        found.append(WORLD.allreduce(time.perf_counter() - start, MPI.MAX))
    return 1e3 * np.median(found[1:])


def laplacian(side):
    along, across = (
        sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
        for n in (side, side * WORLD.size)
    )
    rows = sparse.kronsum(along, across, "csr")[WORLD.rank * side**2 :][: side**2]
    return rows.data, rows.indices, rows.indptr


def pass_on(x, _):
    if WORLD.rank % 2:
        return adjoint.recv(x, LAST)
    adjoint.send(x, NEXT)
    return x


FUNCTIONS = {
    "bcast": lambda x, _: adjoint.bcast(x),
    "reduce": lambda x, _: adjoint.reduce(x),
    "allreduce": lambda x, _: adjoint.allreduce(x),
    "gather": lambda x, _: adjoint.gather(x),
    "scatter": lambda x, _: adjoint.scatter(x.reshape(WORLD.size, -1)),
    "allgather": lambda x, _: adjoint.allgather(x),
    "reduce_scatter": lambda x, _: adjoint.reduce_scatter(x.reshape(WORLD.size, -1)),
    "alltoall": lambda x, _: adjoint.alltoall(x.reshape(WORLD.size, -1)),
    "send, recv": pass_on,
    "sendrecv": lambda x, _: adjoint.sendrecv(x, NEXT, LAST),
    "halo_exchange": lambda x, _: adjoint.halo_exchange(x, (WORLD.size, 1)),
    "A @ x": lambda x, matrix: matrix @ x.ravel(),
    "A.T": lambda _, matrix: matrix.T.values,
    "solve": lambda x, matrix: adjoint.solve(matrix, x.ravel()),
}


def with_gradient(function):
    return jax.value_and_grad(lambda *inputs: (function(*inputs) ** 2).sum(), (0, 1))


def misfit(x, target):
    return ((x - target) ** 4).sum()


def column(side):
    x = jax.device_put(np.random.default_rng(WORLD.rank).random((side, side)))
    rows = laplacian(side)
    matrix = adjoint.SparseMatrix(*rows)
    cells = {}
    for name, function in FUNCTIONS.items():
        # Only the matrix's own functions are differentiated in its values.
        given = x, matrix if name in ("A @ x", "A.T", "solve") else 0.0
        forms = jax.jit(function), jax.jit(with_gradient(function)), function
        times = 1 if name == "solve" else 5
        cells[name] = [milliseconds(form, *given, times=times) for form in forms]
    cells["SparseMatrix"] = [
        milliseconds(lambda: adjoint.SparseMatrix(*rows) @ x.ravel(), times=1),
    ]
    cells["minimize"] = [
        milliseconds(lambda: adjoint.minimize(misfit, 0 * x, (x,), max_evaluations=10).x, times=1)
    ]
    return cells


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    columns = [column(side) for side in SIDES]
    if WORLD.rank == 0:
        print("| Function |", " | ".join(f"{side}²" for side in SIDES), "|")
        print("|---" * (1 + len(SIDES)) + "|")
        for name in columns[0]:
            cells = (" / ".join(f"{float(f'{ms:.2g}'):,g}" for ms in c[name]) for c in columns)
            print(f"| `{name}` |", " | ".join(cells), "|")

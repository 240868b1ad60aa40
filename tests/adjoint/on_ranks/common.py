import jax
import numpy as np
from mpi4py import MPI
from numpy.testing import assert_allclose

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size


def close(actual, expected, rtol=1e-11):
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=rtol, atol=rtol)


def both_ways(operation):
    def run(x, y):
        out, pullback = jax.vjp(operation, x)
        return out, pullback(y)[0]

    return run


def assert_linear(operation, x, expected, comm=WORLD, transform=jax.jit):
    """The operation gives what is expected, and ⟨Ax, y⟩ = ⟨x, Aᵀy⟩ over all the ranks."""
    y = np.random.default_rng(100 + RANK).normal(size=np.shape(expected))
    out, pulled = transform(both_ways(operation))(x, y)
    close(out, expected)
    close(comm.allreduce(np.vdot(out, y)), comm.allreduce(np.vdot(x, pulled)))


def eager(function):
    return function

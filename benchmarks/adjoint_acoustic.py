"""An acoustic inversion of 2,000 steps, and the memory that a gradient takes as the steps grow.

    mpiexec --bind-to core -n 2 python benchmarks/adjoint_acoustic.py

A pulse crosses four layers of rock, and their wave speeds are recovered from what the surface
records. Memory is what XLA allocates on the first rank for one gradient.
"""

from math import isqrt

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from mpi4py import MPI

from perfkit import adjoint

WORLD, SIDE = MPI.COMM_WORLD, 200
ROWS = np.array_split(np.arange(SIDE), WORLD.size)[WORLD.rank]
Y, X = ROWS[:, None] / SIDE, np.arange(SIDE) / SIDE
TRUTH = np.array([0.100, 0.104, 0.107, 0.110])  # cells per step


def recording(speeds, steps, checkpoint=True):
    """The top row at the end of each leg. Only the first rank holds it."""
    squared = speeds[(4 * Y).astype(int)] ** 2
    legs = max(n for n in range(1, isqrt(steps) + 1) if steps % n == 0)

    def step(state, _):
        old, u = state
        around = adjoint.halo_exchange(u, (WORLD.size, 1))
        near = around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:]
        return (u, 2 * u - old + squared * (near - 4 * u)), None

    def leg(state, _):
        state = lax.scan(step, state, length=steps // legs)[0]
        return state, state[1][0] * (WORLD.rank == 0)

    pulse = jnp.exp(-100 * ((X - 0.5) ** 2 + (Y - 0.8) ** 2))
    return lax.scan(jax.checkpoint(leg) if checkpoint else leg, (pulse, pulse), length=legs)[1]


def megabytes(steps, checkpoint):
    gradient = jax.jit(jax.grad(lambda speeds: (recording(speeds, steps, checkpoint) ** 2).sum()))
    return gradient.lower(TRUTH).compile().memory_analysis().temp_size_in_bytes / 1e6


def misfit(thousandths, observed):
    return 1e4 * ((recording(thousandths / 1000, 2000) - observed) ** 2).sum()


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    lines = ["| Steps | Checkpointed, MB | Plain, MB |", "|---|---|---|"]
    for steps in (500, 2000, 8000):
        lines.append(
            f"| {steps:,} | {megabytes(steps, True):.0f} | {megabytes(steps, False):,.0f} |"
        )
    observed = jax.jit(recording, static_argnums=1)(TRUTH, 2000)
    found = adjoint.minimize(misfit, np.full(4, 105.0), (observed,), max_evaluations=40)
    error = np.abs(found.x / 1000 / TRUTH - 1).max()
    if WORLD.rank == 0:
        print(*lines, sep="\n")
        print(f"After {len(found.history)} evaluations, the speeds are within {error:.1e}.")

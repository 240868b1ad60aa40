"""Prints the loss and gradient at fixed parameters, and the discretisation's error, as JSON."""

import json
import sys
from pathlib import Path

import jax
import numpy as np
from mpi4py import MPI

from perfkit import Job
from perfkit.workloads.poisson import Poisson, network, problem
from perfkit.workloads.poisson.inversion import Inversion
from perfkit.workloads.poisson.layout import Decomposition

WORLD = MPI.COMM_WORLD
jax.config.update("jax_disable_most_optimizations", True)  # compiles faster


def loss_and_gradient(**parameters):
    inversion = Inversion(Poisson(rtol=1e-11, **parameters), Job(Path()))
    loss, gradient = jax.jit(jax.value_and_grad(inversion.loss))(
        network.initial(0), *inversion.data
    )
    gradient = np.concatenate(
        [np.ravel(leaf) for leaf in jax.tree.leaves(jax.device_get(gradient))]
    )
    return WORLD.allreduce(float(loss)), WORLD.allreduce(gradient).tolist()


def error(grid, weak):
    jax.config.update("jax_enable_x64", True)
    layout = Decomposition.of(grid, WORLD.size, weak)
    posed = problem.Problem.on(layout)
    u = jax.jit(lambda p: p.solve(problem.true_kappa(*p.kappa_points()), "cg", 1e-11))(posed)
    exact = problem.true_u(*problem.coordinates(layout, *layout.block(WORLD.rank)), layout.width)
    return layout.spacing, WORLD.allreduce(np.abs(np.asarray(u) - exact).max(), MPI.MAX)


found = [globals()[name](**keywords) for name, keywords in json.loads(sys.argv[1])]
if WORLD.rank == 0:
    print(json.dumps(found))

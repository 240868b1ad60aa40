"""Runs the named checks on every rank. The first failure ends them all."""

import json
import sys
from pkgutil import resolve_name

import jax
from mpi4py import MPI

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_disable_most_optimizations", True)  # compiles faster

for name in sys.argv[1:]:
    resolve_name(name)()
    MPI.COMM_WORLD.Barrier()
    if MPI.COMM_WORLD.rank == 0:
        print(json.dumps([name, "passed"]), flush=True)

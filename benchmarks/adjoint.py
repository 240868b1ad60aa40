"""Microseconds per allreduce and halo exchange on two ranks: perfkit, mpi4jax and bare mpi4py.

    python -m venv --system-site-packages peer
    peer/bin/pip install nanobind setuptools wheel
    peer/bin/pip install --no-build-isolation --no-deps mpi4jax     # needs a C++ compiler
    python benchmarks/adjoint.py --python peer/bin/python

The JAX versions run in a compiled loop, except in the row that makes one `jit` call per operation.
The halo is one row on each side of a periodic block of 8 rows, refreshed in place. A figure is
the median of 15 interleaved rounds. Large faces vary between launches, because Linux does not
always grant the huge pages that perfkit asks for.
"""

import argparse
import os
import subprocess
import sys
import time
from importlib.util import find_spec

ROUNDS = 15


def measure() -> None:
    import jax
    import numpy as np
    from mpi4py import MPI

    from perfkit import adjoint

    jax.config.update("jax_enable_x64", True)
    comm, other = MPI.COMM_WORLD, 1 - MPI.COMM_WORLD.rank

    def bare_allreduce(x, out):
        comm.Allreduce(x, out)

    def bare_halo(x, _):
        receives = [comm.Irecv(x[0], other, 0), comm.Irecv(x[-1], other, 1)]
        MPI.Request.Waitall([*receives, comm.Isend(x[-2], other, 0), comm.Isend(x[1], other, 1)])

    allreduces = {"perfkit": adjoint.allreduce}
    halos = {"perfkit": lambda x: adjoint.halo_exchange(x, [2], periodic=True, padded=True)}
    if find_spec("mpi4jax"):
        import mpi4jax

        def peer_halo(x):
            x = x.at[0].set(mpi4jax.sendrecv(x[-2], x[0], other, other))
            return x.at[-1].set(mpi4jax.sendrecv(x[1], x[-1], other, other))

        allreduces["mpi4jax"] = lambda x: mpi4jax.allreduce(x, MPI.SUM)
        halos["mpi4jax"] = peer_halo

    def row(label, shape, calls, bare, operations, compiled_loop=True):
        x, out = np.full((2, *shape), 0.0)
        on_device = jax.device_put(x.copy())

        def runner(operation):
            if compiled_loop:
                loop = jax.jit(lambda x: jax.lax.fori_loop(0, calls, lambda _, x: operation(x), x))
                return lambda: loop(on_device).block_until_ready()
            once = jax.jit(operation)
            return lambda: [once(on_device).block_until_ready() for _ in range(calls)]

        def bare_loop():
            for _ in range(calls):
                bare(x, out)

        runs = {"mpi4py": bare_loop} | {name: runner(op) for name, op in operations.items()}
        times = {name: [] for name in runs}
        for _ in range(1 + ROUNDS):
            for name, run in runs.items():
                comm.Barrier()
                start = time.perf_counter()
                run()
                times[name].append(comm.allreduce(time.perf_counter() - start, MPI.MAX))
        cost = {name: np.median(seconds[1:]) / calls * 1e6 for name, seconds in times.items()}
        if comm.rank == 0:
            cells = [
                f"{cost[n]:.1f}" if n in cost else "" for n in ("perfkit", "mpi4jax", "mpi4py")
            ]
            print("|", " | ".join([label, *cells, f"{cost['perfkit'] / cost['mpi4py']:.2f}"]), "|")

    row("allreduce, 8 B", (1,), 5000, bare_allreduce, allreduces)
    row("allreduce, 8 B, one call each", (1,), 200, bare_allreduce, allreduces, False)
    row("allreduce, 1 MB", (2**17,), 200, bare_allreduce, allreduces)
    row("halo, 800 B faces", (10, 100), 2000, bare_halo, halos)
    row("halo, 1 MB faces", (10, 2**17), 200, bare_halo, halos)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", default=sys.executable, help="one with perfkit and mpi4jax")
    parser.add_argument("--launched", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.launched:
        measure()
        return
    from perfkit.sweep.launch.line import AS_ROOT

    print("| Operation | perfkit, µs | mpi4jax, µs | mpi4py, µs | perfkit / mpi4py |")
    print("|---" * 5 + "|", flush=True)
    launch = ["mpiexec", "--bind-to", "core", "-n", "2"]
    subprocess.run(
        [*launch, given.python, __file__, "--launched"], check=True, env=os.environ | AS_ROOT
    )


if __name__ == "__main__":
    main()

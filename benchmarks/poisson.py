"""Seconds per Poisson step: the default method against the paper's, at a residual of 1e-8.

    python benchmarks/poisson.py [--grids 300 900 1800] [--ranks 1 2] [--steps 20]

L-BFGS runs with the default method, which builds its first hierarchy inside the timed steps. The
paper's method carries nothing from step to step, so it is timed at a sample of the same
parameters, where the two gradients are compared. Both are compiled and run once beforehand.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np


def measure(grid: int, steps: int) -> None:
    from mpi4py import MPI
    from scipy import optimize

    from perfkit import Job, adjoint
    from perfkit.workloads.poisson import Poisson, network
    from perfkit.workloads.poisson.inversion import LBFGS, Inversion

    def run(method, choose):
        """The point, seconds and gradient of each evaluation that `choose` asks for."""
        inversion, taken = Inversion(Poisson(grid, method=method), Job(Path())), []
        inversion.minimize(network.initial(1), 1)
        inversion.data[0].matrix._pattern.solvers.clear()

        def optimiser(fun, x0, jac, **_):
            def step(x):
                start = time.perf_counter()
                loss, gradient = fun(x), jac(x)
                taken.append((x.copy(), time.perf_counter() - start, gradient.copy()))
                return loss, gradient

            with suppress(StopIteration):
                choose(step, x0, taken)
            return {"x": x0}

        adjoint.minimize(inversion.loss, network.initial(0), inversion.data, method=optimiser)
        return taken

    def search(step, x0, taken):
        def limited(x):
            if len(taken) == steps:
                raise StopIteration
            return step(x)

        optimize.minimize(limited, x0, jac=True, method="L-BFGS-B", options=LBFGS)

    fast = run("fast", search)
    peak = MPI.COMM_WORLD.allreduce(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, MPI.MAX)
    sample = np.unique(np.linspace(0, steps - 1, max(3, 6000 // grid)).round().astype(int))
    paper = run("paper", lambda step, *_: [step(fast[i][0]) for i in sample])
    if MPI.COMM_WORLD.rank == 0:
        ours, theirs = (np.mean([seconds for _, seconds, _ in taken]) for taken in (fast, paper))
        difference = max(
            np.linalg.norm(fast[i][2] - gradient) / np.linalg.norm(gradient)
            for i, (_, _, gradient) in zip(sample, paper, strict=True)
        )
        print(
            f"| {grid}² | {MPI.COMM_WORLD.size} | {theirs:.3f} | {ours:.3f} | {theirs / ours:.1f}x "
            f"| {difference:.0e} | {peak * 1024 / 1e9:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--grids", type=int, nargs="+", default=[300, 900, 1800])
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--launched", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.launched:
        measure(given.grids[0], given.steps)
        return
    print(
        "| Grid | Ranks | Paper, s | Default, s | Ratio | Gradients differ by | Peak GB per rank |"
    )
    print("|---" * 7 + "|", flush=True)
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for grid in given.grids:
        for ranks in given.ranks:
            launch = ["mpiexec", "--bind-to", "core", "-n", str(ranks), sys.executable, __file__]
            options = ["--launched", "--grids", str(grid), "--steps", str(given.steps)]
            subprocess.run([*launch, *options], env=environment, check=True)


if __name__ == "__main__":
    main()

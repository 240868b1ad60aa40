"""Seconds per Poisson step with perfkit's solver, and with PETSc's own in its place, on one rank.

    python benchmarks/poisson_peers.py [--grid 900] [--steps 100] [SOLVER...]

All else is the default method, and every solve reaches a relative residual of 1e-8. Each peer is
conjugate gradients from PETSc's best guess (POD of earlier solutions), on a preconditioner that is
rebuilt every so many steps.
"""

import argparse
import os
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from perfkit import Job
from perfkit.adjoint import _solvers
from perfkit.workloads.poisson import Poisson, network
from perfkit.workloads.poisson.inversion import Inversion

PETSc = _solvers.PETSc
COMMON = "-ksp_type cg -ksp_norm_type unpreconditioned -ksp_rtol 1e-8 -ksp_guess_type pod"
PEERS = {  # options, and steps between two set-ups
    "pfmg": (
        "-pc_type pfmg -pc_pfmg_its 1 -pc_pfmg_rap_type non-Galerkin "
        "-pc_pfmg_relax_type symmetric-Red/Black-Gauss-Seidel",
        10,
    ),
    "boomeramg": (
        "-pc_type hypre -pc_hypre_boomeramg_relax_type_down SOR/Jacobi "
        "-pc_hypre_boomeramg_relax_type_up backward-SOR/Jacobi",
        10,
    ),
    "gamg": ("-pc_type gamg -pc_gamg_reuse_interpolation", 10),
}


class Peer:
    def __init__(self, assembled, options, interval, grid):
        self.matrix, self.interval, self.solves = assembled.matrix, interval, 0
        self.b, self.x = self.matrix.createVecs()
        self.structured = None
        if "pfmg" in options:  # PETSc offers it only for three dimensions
            mesh = PETSc.DMDA().create([grid, grid, 1], stencil_width=1, stencil_type="star")
            mesh.setMatType("hyprestruct")
            self.structured = mesh.createMat()
        database = PETSc.Options()
        database.insertString(f"{COMMON} {options}")
        self.ksps = [PETSc.KSP().create(), PETSc.KSP().create()]  # each has its own guesses
        self.ksps[1].setPC(self.ksps[0].pc)
        for ksp in self.ksps:
            ksp.setOperators(self.matrix, self.structured or self.matrix)
            ksp.setFromOptions()

    def solve(self, values, right_side, transpose):
        rebuild = self.solves % (2 * self.interval) == 0
        self.solves += 1
        if not transpose:
            self.matrix.setValuesCOO(values)
        if rebuild and self.structured:
            self.structured.zeroEntries()
            self.structured.setValuesLocalCSR(*self.matrix.getValuesCSR())
            self.structured.assemble()
        ksp = self.ksps[transpose]
        ksp.pc.setReusePreconditioner(not rebuild)
        self.b.array_w[...] = right_side
        ksp.solve(self.b, self.x)
        assert ksp.reason > 0, ksp.reason
        return np.asarray(self.x.array_r)


def measure(name, grid, steps, interval=None):
    inversion = Inversion(Poisson(grid), Job(Path()))
    inversion.minimize(network.initial(1), 1)
    pattern, spent = inversion.data[0].matrix._pattern, []
    (settings,) = pattern.solvers
    if name == "perfkit":
        solver = _solvers.solver(pattern.assembled, *settings)
    else:
        solver = Peer(pattern.assembled, PEERS[name][0], interval or PEERS[name][1], grid)

    class Timed:
        def solve(self, *arguments):
            start = time.perf_counter()
            solution = solver.solve(*arguments)
            spent.append(time.perf_counter() - start)
            return solution

    pattern.solvers[settings] = Timed()
    start = time.perf_counter()
    losses = inversion.minimize(network.initial(0), steps).history
    seconds = (time.perf_counter() - start) / len(losses)
    print(f"| {name} | {seconds:.3f} | {sum(spent) / len(losses):.3f} | {losses.min():.1e} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("solvers", nargs="*", default=["perfkit", *PEERS])
    parser.add_argument("--grid", type=int, default=900)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--intervals", type=int, nargs="+", default=[None], help="to try instead")
    given = parser.parse_args()
    print("| Solver | Step, s | Of that in the solver, s | Lowest loss |\n|---|---|---|---|")
    for name in given.solvers:
        for interval in given.intervals:
            measure(name, given.grid, given.steps, interval)

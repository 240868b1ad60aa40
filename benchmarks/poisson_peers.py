"""Seconds of a Poisson sweep with perfkit's solver, and with PETSc's own in its place.

    python benchmarks/poisson_peers.py [--grid 900] [--steps 100] [SOLVER...]

Each runs under `perfkit sweep` on one rank. All else is the default method, and every solve reaches
a relative residual of 1e-8. Each peer is conjugate gradients from PETSc's best guess (POD of
earlier solutions), on a preconditioner that is rebuilt every so many steps. PFMG was the fastest at
200², with each at its best interval. All build a first hierarchy in the warm-up, outside the time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import perfkit
from perfkit.adjoint import _solvers
from perfkit.workloads.poisson import Poisson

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
        rebuild = not self.solves or (self.solves - 2) % (2 * self.interval) == 0  # 2 to warm up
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


def run_peer(name, grid, steps, interval):
    options, best = PEERS[name]
    _solvers.solver = lambda assembled, *_: Peer(assembled, options, interval or best, grid)
    Poisson(grid, steps).run(perfkit.Job(Path(os.environ["PERFKIT_RESULTS"]), timed=True))


def measure(name, grid, steps, interval):
    program = ["poisson", f"--set=grid={grid}", f"--set=steps={steps}"]
    if name != "perfkit":
        program = ["--", sys.executable, __file__, name, f"--grid={grid}", f"--steps={steps}"]
        program += ["--launched", f"--intervals={interval}"]
    with tempfile.TemporaryDirectory() as out:
        sweep = ["sweep", "--ranks=1", "--repeat=1", "--out", out, *program]
        subprocess.run([sys.executable, "-m", "perfkit", *sweep], capture_output=True, check=True)
        study = perfkit.load(out)
        run = study.runs.iloc[-1]
        print(f"| {name} | {run['seconds']:.1f} | {study.results(run['run'])[0]['value']:.1e} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("solvers", nargs="*", default=["perfkit", *PEERS])
    parser.add_argument("--grid", type=int, default=900)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--intervals", type=int, nargs="+", default=[0], help="to try instead")
    parser.add_argument("--launched", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.launched:
        print("| Solver | Seconds | Lowest loss |\n|---|---|---|")
    for name in given.solvers:
        for interval in given.intervals:
            (run_peer if given.launched else measure)(name, given.grid, given.steps, interval)

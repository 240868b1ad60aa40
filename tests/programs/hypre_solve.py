"""A petsc4py program that knows nothing of perfkit: hypre_solve.py SIDE SOLVES"""

import sys
import time

import numpy as np
from petsc4py import PETSc
from scipy import sparse

side, solves = map(int, sys.argv[1:3])
line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
right = PETSc.Vec().createMPI(side * side)
rows = sparse.kronsum(line, line, "csr")[slice(*right.getOwnershipRange())]
matrix = PETSc.Mat().createAIJ(side * side, csr=(rows.indptr, rows.indices, rows.data))
right.set(1)
solution = right.duplicate()
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.getPC().setType("hypre")
solver.setUp()

times = []
with PETSc.Log.Stage("Solving"):
    for _ in range(solves):
        start = time.perf_counter()
        solver.solve(right, solution)
        times.append(time.perf_counter() - start)
PETSc.Sys.Print(f"median solve {np.median(times)} s, all {sum(times)} s")

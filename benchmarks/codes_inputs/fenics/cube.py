"""Poisson's equation in a cube, with CG and GAMG."""

import ufl
from dolfinx import common, fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

cube = mesh.create_unit_cube(MPI.COMM_WORLD, 48, 48, 48)
space = fem.functionspace(cube, ("Lagrange", 1))
cube.topology.create_connectivity(2, 3)
walls = fem.locate_dofs_topological(space, 2, mesh.exterior_facet_indices(cube.topology))
u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
LinearProblem(
    ufl.inner(ufl.grad(u), ufl.grad(v)) * ufl.dx,
    fem.Constant(cube, 1.0) * v * ufl.dx,
    bcs=[fem.dirichletbc(0.0, walls, space)],
    petsc_options_prefix="cube_",
    petsc_options={"ksp_type": "cg", "pc_type": "gamg"},
).solve()
common.list_timings(MPI.COMM_WORLD)

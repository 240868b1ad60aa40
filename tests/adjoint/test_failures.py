"""A rank that fails while the others wait for it ends the program."""

from support import mpi_python

OBJECTIVE = """
from mpi4py import MPI
from perfkit import adjoint
adjoint._minimize.GRACE_SECONDS = 0.1

def objective(x):
    if MPI.COMM_WORLD.rank == 1:
        raise OSError("the mesh is missing")
    return adjoint.allreduce(x**2)
"""


def test_minimize_aborts_ranks_that_wait_inside_the_objective():
    waits = "lambda x: objective(x) + MPI.COMM_WORLD.allreduce(1)"
    program = OBJECTIVE + f"try: adjoint.minimize({waits}, 1.0)\nexcept OSError: pass"
    done = mpi_python(2, "-c", program, status=1, timeout=90)
    assert "minimize failed on rank 1" in done.stderr
    assert "the mesh is missing" in done.stderr


def test_an_uncaught_exception_aborts_the_other_ranks():
    done = mpi_python(2, "-c", OBJECTIVE + "objective(1.0)", status=1, timeout=90)
    assert "the mesh is missing" in done.stderr

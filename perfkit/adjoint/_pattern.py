"""What the matrices of one pattern share, and how to move values for their transposes."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from mpi4py import MPI

from perfkit import PerfkitError
from perfkit.adjoint._operation import apply
from perfkit.adjoint._primitive import Array, MpiOperation
from perfkit.adjoint._rows import Rows

if TYPE_CHECKING:
    from perfkit.adjoint._petsc import Assembled


class Pattern(Rows):
    """All matrices of one pattern share one PETSc matrix, and its solvers."""

    @cached_property
    def solvers(self) -> dict[Any, Any]:
        return {}

    @cached_property
    def assembled(self) -> "Assembled":
        try:
            import petsc4py
        except ImportError:
            raise PerfkitError(
                "Sparse products and solves need petsc4py with Hypre. "
                "Install conda-forge's petsc4py, or build it against your cluster's PETSc."
            ) from None
        # Starting PETSc is collective, and the ranks outside `comm` may never get here.
        everyone = self.comm.size == MPI.COMM_WORLD.size
        petsc4py.init(comm=MPI.COMM_WORLD if everyone else MPI.COMM_SELF)
        from perfkit.adjoint._petsc import Assembled

        return Assembled(self)

    @cached_property
    def transposition(self) -> "Transposition":
        return Transposition(self)


class Transposition:
    """Each entry goes to the rank that owns its column, which sorts what arrives into rows."""

    def __init__(self, pattern: Pattern) -> None:
        comm = self.comm = pattern.comm
        owner = np.searchsorted(pattern.column_starts, pattern.indices, side="right") - 1
        self.leaving = np.argsort(owner, kind="stable")
        self.sent = np.bincount(owner, minlength=comm.size).tolist()
        self.received = comm.alltoall(self.sent)
        rows = self._ship(pattern.indices[self.leaving].astype(np.int64), back=False)
        columns = self._ship(pattern.entry_rows()[self.leaving], back=False)
        self.arriving = np.argsort(rows, kind="stable")
        lengths = np.bincount(rows - pattern.column_starts[comm.rank], minlength=pattern.columns)
        indptr = np.cumsum(np.append(0, lengths))
        self.pattern = Pattern(columns[self.arriving], indptr, pattern.rows, comm)

    def move(self, values: jax.Array, back: bool = False) -> jax.Array:
        """The transpose's values. This is a permutation, so its adjoint is the way back."""

        def run(out: Array, values: Array) -> None:
            if back:
                arrived = np.empty_like(values)
                arrived[self.arriving] = values
                out[self.leaving] = self._ship(arrived, back)
            else:
                out[...] = self._ship(values[self.leaving], back)[self.arriving]

        result = jax.ShapeDtypeStruct((self.leaving if back else self.arriving).shape, values.dtype)
        operation = MpiOperation(
            "transpose",
            run,
            result,
            lambda y, _: self.move(y, not back),
            vectorized=False,
            comm=self.comm,
        )
        return apply(operation, values)

    def _ship(self, values: Array, back: bool) -> Array:
        sent, received = (self.received, self.sent) if back else (self.sent, self.received)
        out = np.empty(sum(received), values.dtype)
        self.comm.Alltoallv((values, sent), (out, received))
        return out

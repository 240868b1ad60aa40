"""Where a distributed matrix has entries, and how to move values for its transpose."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from mpi4py import MPI

from perfkit import PerfkitError
from perfkit.adjoint._operation import apply
from perfkit.adjoint._primitive import Array, Operation

if TYPE_CHECKING:
    from perfkit.adjoint._petsc import Assembled


class Pattern:
    """This rank's rows in CSR form. All matrices of one pattern share one PETSc matrix."""

    def __init__(
        self, indices: Any, indptr: Any, local_columns: int | None, comm: MPI.Intracomm
    ) -> None:
        self.comm, self.indices, self.indptr = comm, np.asarray(indices), np.asarray(indptr)
        self.rows = max(self.indptr.size - 1, 0)
        self.columns = self.rows if local_columns is None else local_columns
        starts = np.cumsum([(0, 0), *comm.allgather((self.rows, self.columns))], axis=0)
        self.row_starts, self.column_starts = starts.T
        self.shape = int(self.row_starts[-1]), int(self.column_starts[-1])
        for rank, fault in enumerate(comm.allgather(self._fault())):
            if fault:
                raise PerfkitError(f"SparseMatrix on rank {rank}: {fault}")
        narrow = max(*self.shape, self.indices.size) < 2**31
        self.indices, self.indptr = (
            x.astype(np.int32 if narrow else np.int64) for x in (self.indices, self.indptr)
        )
        self.indices.flags.writeable = self.indptr.flags.writeable = False
        self.solvers: dict[Any, Any] = {}

    def _fault(self) -> str:
        indices, indptr = self.indices, self.indptr
        if any(x.ndim != 1 or (x.size and x.dtype.kind not in "iu") for x in (indices, indptr)):
            return "indices and indptr must be vectors of integers, as in scipy.sparse.csr_array."
        ends = indptr[:1].tolist() + indptr[-1:].tolist()
        if ends != [0, indices.size] or np.any(indptr[1:] < indptr[:-1]):
            return f"indptr must rise from 0 to the number of entries, {indices.size}."
        if indices.size and not 0 <= indices.min() <= indices.max() < self.shape[1]:
            return (
                f"a column index is outside 0 to {self.shape[1] - 1}. Number the columns "
                "globally, and give local_columns if the matrix is not square."
            )
        return ""

    def entry_rows(self) -> Array:
        """The global row of each entry."""
        first = self.row_starts[self.comm.rank]
        return np.repeat(np.arange(first, first + self.rows), np.diff(self.indptr))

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
        operation = Operation(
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

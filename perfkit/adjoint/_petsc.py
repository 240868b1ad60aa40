"""A pattern's matrix in PETSc, updated in place."""

from typing import TYPE_CHECKING, Any

import numpy as np
from petsc4py import PETSc

from perfkit import PerfkitError, region
from perfkit.adjoint._primitive import Array

if TYPE_CHECKING:
    from perfkit.adjoint._pattern import Pattern

ROWS_AT_ONCE = 2048  # so that temporary arrays stay in cache


class Assembled:
    def __init__(self, pattern: "Pattern") -> None:
        if max(pattern.shape) > np.iinfo(PETSc.IntType).max:
            raise PerfkitError(
                f"A matrix of shape {pattern.shape} is too large for this PETSc's indices. "
                "Use a PETSc built with --with-64-bit-indices."
            )
        self.comm = pattern.comm
        PETSc.garbage_cleanup(self.comm)  # freeing is collective, so dropped matrices wait for this
        sizes = (pattern.rows, pattern.shape[0]), (pattern.columns, pattern.shape[1])
        self.matrix = PETSc.Mat().create(self.comm)
        self.matrix.setSizes(sizes)
        self.matrix.setType("aij")
        self.matrix.setOption(PETSc.Mat.Option.NO_OFF_PROC_ENTRIES, True)
        columns = pattern.indices.astype(PETSc.IntType, copy=False)
        self.matrix.setPreallocationCOO(pattern.entry_rows().astype(PETSc.IntType), columns.copy())

        # A vector's entries that these rows touch: the rank's own, then the ghosts.
        self._indptr = pattern.indptr
        self._local = columns - int(pattern.column_starts[self.comm.rank])
        remote = (self._local < 0) | (self._local >= pattern.columns)
        ghosts, numbers = np.unique(columns[remote], return_inverse=True)
        self._local[remote] = pattern.columns + numbers
        self._ghosted = PETSc.Vec().createGhost(ghosts, sizes[1], comm=self.comm)
        self._right, self._left = self.matrix.createVecs()

    def update(self, values: Array) -> None:
        with region("assembly"):
            self.matrix.setValuesCOO(np.asarray(values, PETSc.ScalarType))

    def multiply(self, out: Array, x: Array, transpose: bool = False) -> None:
        source, target = (self._left, self._right) if transpose else (self._right, self._left)
        source.array_w[...] = x
        (self.matrix.multTranspose if transpose else self.matrix.mult)(source, target)
        out[...] = target.array_r

    def outer(self, out: Array, left: Array, right: Array) -> None:
        """The entries of the outer product that are in the pattern."""
        self._ghosted.array_w[...] = right
        self._ghosted.ghostUpdate()
        with self._ghosted.localForm() as local:
            for first in range(0, len(left), ROWS_AT_ONCE):
                starts = self._indptr[first : first + ROWS_AT_ONCE + 1]
                entries = slice(starts[0], starts[-1])
                np.multiply(
                    left[first : first + ROWS_AT_ONCE].repeat(starts[1:] - starts[:-1]),
                    local.array_r.take(self._local[entries]),
                    out=out[entries],
                )

    def vector(self, array: Array) -> Any:
        """A PETSc vector that shares the array's memory."""
        size = len(array), self.matrix.size[0]
        return PETSc.Vec().createWithArray(array, size, comm=self.comm)

    def residual(self, b: Any, x: Any, transpose: bool) -> float:
        (self.matrix.multTranspose if transpose else self.matrix.mult)(x, self._left)
        self._left.axpy(-1, b)
        return float(self._left.norm())

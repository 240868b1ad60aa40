"""Where a distributed matrix has entries."""

from typing import Any

import numpy as np
from mpi4py import MPI

from perfkit import PerfkitError
from perfkit.adjoint._primitive import Array


class Rows:
    """This rank's rows in CSR form, without values."""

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

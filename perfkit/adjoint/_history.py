"""A starting point for a solve, from the solutions of earlier, related systems."""

import numpy as np
from mpi4py import MPI

from perfkit.adjoint._primitive import Array
from perfkit.adjoint._reduction import Reduced, Unreduced

SIZE = 10  # each solution kept costs a product per solve, and more no longer save as much


class SolutionSpan:
    """The span of the latest solutions.

    Its basis is the last solution and the differences between successive ones, which are far less
    alike than the solutions themselves.
    """

    def __init__(self, system: Reduced | Unreduced) -> None:
        self.system, self.comm = system, system.x.comm.tompi4py()
        self.basis: Array = np.zeros((SIZE, system.x.local_size))
        self.added = 0

    def guess(self, b: Array) -> Array:
        """The point in the span with the least error in the present matrix's energy norm."""
        size = min(self.added, SIZE)
        basis = self.basis[:size]
        system = np.vstack([self.system.project(basis), basis @ b])
        self.comm.Allreduce(MPI.IN_PLACE, system)
        energies = system.diagonal()
        if not (size and np.isfinite(system).all() and (energies > 0).all()):
            return np.zeros_like(b)
        scale = energies**-0.5
        system *= scale
        weights = np.linalg.lstsq(system[:-1] * scale[:, None], system[-1], rcond=1e-14)[0]
        return np.asarray((scale * weights) @ basis)

    def add(self, x: Array) -> None:
        if self.added:
            np.subtract(x, self.basis[0], out=self.basis[1 + (self.added - 1) % (SIZE - 1)])
        self.basis[0] = x
        self.added += 1

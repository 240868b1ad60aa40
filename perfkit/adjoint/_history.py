"""A starting point for a solve, from the solutions of earlier, related systems."""

import numpy as np
from mpi4py import MPI

from perfkit.adjoint._petsc import Assembled
from perfkit.adjoint._primitive import Array

SIZE = 6  # each solution kept costs a product per solve, and more no longer save as much


class History:
    """The span of the latest solutions.

    Its basis is the last solution and the differences between successive ones, which are far less
    alike than the solutions themselves.
    """

    def __init__(self, assembled: Assembled, images: Array | None = None) -> None:
        """`images` is workspace, which histories may share."""
        self.matrix, self.comm = assembled.matrix, assembled.comm
        self.basis: Array = np.zeros((SIZE, self.matrix.getLocalSize()[0]))
        self.images: Array = np.zeros(self.basis.shape) if images is None else images
        self.vectors = [
            (assembled.vector(v), assembled.vector(w))
            for v, w in zip(self.basis, self.images, strict=True)
        ]
        self.added = 0

    def guess(self, b: Array) -> Array:
        """The point in the span with the least error in the present matrix's energy norm."""
        size = min(self.added, SIZE)
        for vector, image in self.vectors[:size]:
            self.matrix.mult(vector, image)
        basis = self.basis[:size]
        system = np.vstack([self.images[:size] @ basis.T, basis @ b])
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

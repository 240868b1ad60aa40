"""A starting point for a solve, from the solutions of earlier, related systems."""

import os

import numpy as np

from perfkit.adjoint._operation import Array
from perfkit.adjoint._petsc import Assembled

SIZE = int(os.environ.get("K", 8))
MODE = os.environ.get("MODE", "diff")


class History:
    def __init__(self, assembled: Assembled) -> None:
        self.assembled = assembled
        self.basis = np.zeros((SIZE, assembled.matrix.getLocalSize()[0]))
        self.images = np.zeros_like(self.basis)
        self.added = 0

    def guess(self, b: Array) -> Array:
        k = min(self.added, SIZE)
        V, W = self.basis[:k], self.images[:k]
        for v, w in zip(V, W):
            self.assembled.multiply(w, v)
        G = self.assembled.comm.allreduce(V @ W.T)
        c = self.assembled.comm.allreduce(V @ b)
        if MODE.endswith("R"):
            G, c = W @ W.T, W @ b
        if not k:
            return np.zeros_like(b)
        s = 1 / np.sqrt(np.diag(G))
        return (s * np.linalg.lstsq(G * s * s[:, None], c * s, rcond=1e-14)[0]) @ V

    def add(self, x: Array, guess: Array) -> None:
        if self.added and SIZE > 1:
            self.basis[1 + (self.added - 1) % (SIZE - 1)] = x - (
                self.basis[0] if MODE.startswith("diff") else guess
            )
        self.basis[0] = x
        self.added += 1

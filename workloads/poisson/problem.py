"""The five-point discretisation of ∇·(κ∇u) = f with u = 0 on the boundary, on one rank's block."""

from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from perfkit import adjoint
from perfkit.workloads.poisson.layout import Decomposition

Array = NDArray[Any]


def true_kappa(y: Any, x: Any) -> Any:
    return 1 + x**2 + y**2


def true_u(y: Array, x: Array, width: float) -> Array:
    return np.asarray(x * (width - x) * y * (1 - y))


def source(y: Array, x: Array, width: float) -> Array:
    """The f that `true_kappa` and `true_u` satisfy."""
    p, q = x * (width - x), y * (1 - y)
    along_gradient = 2 * x * (width - 2 * x) * q + 2 * y * (1 - 2 * y) * p
    return np.asarray(along_gradient - 2 * true_kappa(y, x) * (p + q))


def coordinates(layout: Decomposition, rows: range, columns: range) -> tuple[Array, Array]:
    """A column of y and a row of x. Index -1, and one past the last, lie on the boundary."""
    y, x = ((np.array(span) + 1) * layout.spacing for span in (rows, columns))
    return y[:, None], x[None, :]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    layout: Decomposition = field(metadata={"static": True})
    matrix: adjoint.SparseMatrix
    """Only its pattern is used."""
    right_side: Array

    @classmethod
    def on(cls, layout: Decomposition) -> "Problem":
        block = layout.block(MPI.COMM_WORLD.rank)
        columns = _stencil_columns(layout, *block)
        starts = np.arange(0, columns.size + 1, 5)
        matrix = adjoint.SparseMatrix(np.zeros(columns.size), columns, starts)
        matrix = jax.tree.map(lambda _: 0.0, matrix)  # free the values
        f = source(*coordinates(layout, *block), layout.width)
        return cls(layout, matrix, -2 * layout.spacing**2 * f.ravel())

    def kappa_points(self) -> tuple[Array, Array]:
        """Where this rank evaluates κ: on its block, and on the boundary next to it."""
        spans = zip(self.layout.block(MPI.COMM_WORLD.rank), _on_boundary(self.layout), strict=True)
        owned = (range(span.start - low, span.stop + high) for span, (low, high) in spans)
        return coordinates(self.layout, *owned)

    def solve(self, kappa: jax.Array, method: Literal["amg", "cg"], rtol: float) -> jax.Array:
        """u on this rank's block, from κ at `kappa_points`."""
        edges = _on_boundary(self.layout)
        ghosts = [(1 - low, 1 - high) for low, high in edges]
        kappa = adjoint.halo_exchange(jnp.pad(kappa, ghosts), self.layout.dims, padded=True)
        centre = kappa[1:-1, 1:-1]
        neighbours = kappa[:-2, 1:-1], kappa[1:-1, :-2], kappa[1:-1, 2:], kappa[2:, 1:-1]
        south, west, east, north = (centre + other for other in neighbours)
        (bottom, top), (left, right) = edges
        row, column = np.ogrid[: centre.shape[0], : centre.shape[1]]
        values = [
            south * -1.0 * (row >= bottom),
            west * -1.0 * (column >= left),
            south + west + east + north,
            east * -1.0 * (column[:, ::-1] >= right),
            north * -1.0 * (row[::-1] >= top),
        ]
        matrix = self.matrix.with_values(jnp.stack(values, axis=-1).ravel())
        u = adjoint.solve(matrix, self.right_side, method=method, rtol=rtol)
        return u.reshape(centre.shape)


def _on_boundary(layout: Decomposition) -> list[tuple[int, int]]:
    """For each axis, whether this rank's block touches the lower and the upper boundary."""
    spans = zip(layout.block(MPI.COMM_WORLD.rank), layout.shape, strict=True)
    return [(int(span.start == 0), int(span.stop == side)) for span, side in spans]


def _stencil_columns(layout: Decomposition, rows: range, columns: range) -> Array:
    """Five global numbers per point. A neighbour on the boundary repeats the point's own."""
    placed = []
    for axis, span in enumerate((rows, columns)):
        edges = np.array(layout.edges(axis))
        index = np.arange(span.start - 1, span.stop + 1).clip(0, edges[-1] - 1)
        owner = np.searchsorted(edges, index, side="right") - 1
        placed.append(np.array([edges[owner], np.diff(edges)[owner], index - edges[owner]]))
    (y0, height, i), (x0, width, j) = placed[0][:, :, None], placed[1]
    numbers = y0 * layout.shape[1] + x0 * height + i * width + j
    inner = slice(1, -1)
    stencil = numbers[:-2, inner], numbers[inner, :-2], numbers[inner, inner]
    return np.stack([*stencil, numbers[inner, 2:], numbers[2:, inner]], axis=-1).ravel()

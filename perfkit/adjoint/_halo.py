"""Halo exchange on a Cartesian grid of ranks.

Axes are exchanged one after another, each with the ghost cells of the others, which fills edges
and corners with two messages per axis. The adjoint takes the axes in reverse, and adds each ghost
cell's gradient to its owner's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from mpi4py import MPI

from perfkit import PerfkitError
from perfkit.adjoint._operation import apply, communicator
from perfkit.adjoint._pages import use_huge_pages
from perfkit.adjoint._primitive import SAME_BATCH, Array, MpiOperation

TAG = 32766  # and the next: the highest tags that every MPI allows
LARGE_FACE = 2**18  # bytes
PAGE_INTERVAL = 31  # exchanges: enough to repay a move, and odd because buffers may alternate


def halo_exchange(
    x: Any,
    dims: Sequence[int] | None = None,
    *,
    depth: int | Sequence[int] = 1,
    axes: Sequence[int] | None = None,
    periodic: bool | Sequence[bool] | None = None,
    padded: bool = False,
    comm: MPI.Comm | None = None,
) -> Any:
    """This rank's block `x`, with `depth` ghost layers from its neighbours on both sides.

    `dims` counts the ranks along each of `axes` (by default the first ones), in row-major order. A
    Cartesian `comm` supplies `dims` and `periodic`. Beyond an edge that is not periodic the ghost
    cells are zero. With `padded`, `x` already has ghost layers: they are refreshed in place, and
    those beyond an edge are kept. Each array of a pytree is exchanged alike.
    """
    group = communicator(comm)
    if isinstance(group, MPI.Cartcomm):
        dims = group.dims if dims is None else dims
        periodic = [bool(p) for p in group.periods] if periodic is None else periodic
    if dims is None or prod(dims) != group.size or min(dims, default=0) < 1:
        raise PerfkitError(
            f"halo_exchange got dims={dims} for {group.size} ranks. Pass the number of ranks along "
            "each axis, such as MPI.Compute_dims(comm.size, 2), or a Cartesian communicator."
        )
    depths, wraps = _per_axis("depth", depth, dims), _per_axis("periodic", periodic or False, dims)
    if min(depths) < 0:
        raise PerfkitError(f"halo_exchange got depth={depth}. Pass zero or more layers.")
    neighbours = [_neighbours(group.rank, dims, i, wrap) for i, wrap in enumerate(wraps)]

    def one(leaf: Any) -> jax.Array:
        x = jnp.asarray(leaf)
        layers = dict(zip(_split_axes(x, axes, dims), depths, strict=True))
        if not padded:
            x = jnp.pad(x, [(layers.get(axis, 0),) * 2 for axis in range(x.ndim)])
        plan = [
            _Axis(group, x, axis, layers[axis], ranks)
            for axis, ranks in zip(layers, neighbours, strict=True)
            if layers[axis]
        ]
        return _exchange(x, plan, adjoint=False)

    return jax.tree.map(one, x)


def _split_axes(x: jax.Array, axes: Sequence[int] | None, dims: Sequence[int]) -> list[int]:
    axes = range(len(dims)) if axes is None else axes
    distinct = {axis % x.ndim for axis in axes if -x.ndim <= axis < x.ndim}
    if not len(distinct) == len(axes) == len(dims):
        raise PerfkitError(
            f"halo_exchange cannot split the axes {tuple(axes)} of the shape {x.shape} over "
            f"dims={tuple(dims)}. Name one distinct axis of the array for each entry of dims."
        )
    return [axis % x.ndim for axis in axes]


def _per_axis(name: str, value: Any, dims: Sequence[int]) -> list[Any]:
    values = list(value) if np.ndim(value) else [value] * len(dims)
    if len(values) != len(dims):
        raise PerfkitError(
            f"halo_exchange got {name}={value} with dims={tuple(dims)}. "
            "Pass one value, or one for each entry of dims."
        )
    return values


def _neighbours(rank: int, dims: Sequence[int], i: int, periodic: bool) -> dict[int, int]:
    """The ranks on side 0 (below) and side 1 (above), where there is one."""
    stride = prod(dims[i + 1 :])
    here = rank // stride % dims[i]
    return {
        side: rank + (there % dims[i] - here) * stride
        for side, there in enumerate((here - 1, here + 1))
        if periodic or 0 <= there < dims[i]
    }


def _exchange(x: jax.Array, plan: list["_Axis"], adjoint: bool) -> jax.Array:
    order = [axis for axis in (plan[::-1] if adjoint else plan) if axis.neighbours]

    def run(out: Array, _: Array) -> None:
        for axis in order:
            axis.exchange(out, adjoint)

    operation = MpiOperation(
        "halo_adjoint" if adjoint else "halo_exchange",
        run,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        lambda y, _: _exchange(y, plan, not adjoint),
        in_place=True,
    )
    return apply(operation, x)


@dataclass(frozen=True, slots=True)
class _Face:
    """Some layers on one side of a block."""

    rank: int
    side: int
    owned: tuple[slice, ...]
    ghost: tuple[slice, ...]


class _Axis:
    """The exchange along one axis.

    A block thinner than the halo passes on cells that it must first receive. It says so with an
    empty message, and then sends one layer at a time.
    """

    def __init__(
        self, comm: MPI.Comm, x: jax.Array, axis: int, depth: int, neighbours: dict[int, int]
    ) -> None:
        self.comm, self.axis, self.depth, self.neighbours = comm, axis, depth, neighbours
        self.cells = x.shape[axis] - 2 * depth
        if self.cells < 1 or not x.size:
            raise PerfkitError(
                f"Rank {comm.rank} has no cells of its own in a block of shape {x.shape} with "
                f"{depth} ghost layers on axis {axis}. Use fewer ranks or a larger grid."
            )
        self.whole = self._faces(0, depth)
        self.statuses = [MPI.Status(), MPI.Status()]
        self.exchanges = 0

    def exchange(self, block: Array, adjoint: bool) -> None:
        self.exchanges += 1
        if not self.exchanges % PAGE_INTERVAL:
            for face in self.whole:
                sent = block[face.ghost if adjoint else face.owned]
                if sent.nbytes >= LARGE_FACE and sent.flags.c_contiguous:
                    use_huge_pages(sent)
        thin = self.cells < self.depth
        if thin:
            notices = [self.comm.Isend(b"", face.rank, TAG + face.side) for face in self.whole]
        late = self._swap(block, [] if thin else self.whole, self.whole, adjoint)
        if thin:
            MPI.Request.Waitall(notices)
        if thin or late:
            for layer in range(self.depth)[:: -1 if adjoint else 1]:
                faces = self._faces(layer, layer + 1)
                incoming = [face for face in faces if face.side in late]
                self._swap(block, faces if thin else [], incoming, adjoint)

    def _faces(self, near: int, far: int) -> list[_Face]:
        """The layers from `near` to `far` cells away from each edge that has a neighbour."""
        low, high, before = self.depth, self.depth + self.cells, (slice(None),) * self.axis
        owned = slice(low + near, low + far), slice(high - far, high - near)
        ghost = slice(low - far, low - near), slice(high + near, high + far)
        return [
            _Face(rank, side, (*before, owned[side]), (*before, ghost[side]))
            for side, rank in self.neighbours.items()
        ]

    def _swap(
        self, block: Array, outgoing: list[_Face], incoming: list[_Face], adjoint: bool
    ) -> list[int]:
        """Post all receives and sends, then wait. Returns the sides that sent an empty message."""
        requests, arrivals = [], []
        for face in incoming:
            cells = block[face.owned if adjoint else face.ghost]
            direct = not adjoint and cells.flags.c_contiguous
            buffer = cells if direct else np.empty(cells.shape, cells.dtype)
            requests.append(self.comm.Irecv((buffer, MPI.BYTE), face.rank, TAG + 1 - face.side))
            arrivals.append((face, cells, buffer))
        for face in outgoing:
            buffer = np.ascontiguousarray(block[face.ghost if adjoint else face.owned])
            requests.append(self.comm.Isend((buffer, MPI.BYTE), face.rank, TAG + face.side))
        try:
            MPI.Request.Waitall(requests, self.statuses)
        except MPI.Exception:
            if MPI.ERR_TRUNCATE not in [MPI.Get_error_class(s.error) for s in self.statuses]:
                raise
            raise self._mismatch("A neighbour sent a larger halo than") from None

        late = []
        for (face, cells, buffer), status in zip(arrivals, self.statuses, strict=False):
            received = status.Get_count()
            if not received:
                late.append(face.side)
            elif received != buffer.nbytes:
                raise self._mismatch(
                    f"Rank {face.rank} sent {received} bytes, not the {buffer.nbytes} that"
                )
            elif adjoint:
                cells += buffer
            elif buffer is not cells:
                cells[...] = buffer
        if adjoint:
            for face in outgoing:
                block[face.ghost] = 0
        return late

    def _mismatch(self, what: str) -> PerfkitError:
        return PerfkitError(
            f"{what} rank {self.comm.rank} expected. Neighbouring blocks must have the same depth, "
            f"type and extent along the face that they share. {SAME_BATCH}"
        )

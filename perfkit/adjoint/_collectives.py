"""Collective operations. Each takes an array or a pytree, of the same shapes on every rank."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from mpi4py import MPI

from perfkit import PerfkitError
from perfkit.adjoint._operation import apply, communicator
from perfkit.adjoint._primitive import Array, MpiOperation

Shape = tuple[int, ...]


def bcast(x: Any, root: int = 0, *, comm: MPI.Comm | None = None) -> Any:
    """The root's `x`, on every rank. Backward, the root gets the sum of the gradients."""
    group = rooted(comm, root)

    def run(out: Array, x: Array) -> None:
        if group.rank == root:
            out[...] = x
        group.Bcast(out, root)

    return _on_leaves("bcast", group, run, x, lambda y: reduce(y, root, comm=group))


def reduce(x: Any, root: int = 0, *, comm: MPI.Comm | None = None) -> Any:
    """The sum of `x` over the ranks on the root, and zeros elsewhere."""
    group = rooted(comm, root)

    def run(out: Array, x: Array) -> None:
        group.Reduce(x, _on_root(out, group.rank == root), MPI.SUM, root)

    return _on_leaves("reduce", group, run, _summable(x), lambda y: bcast(y, root, comm=group))


def allreduce(x: Any, *, comm: MPI.Comm | None = None) -> Any:
    """The sum of `x` over the ranks, on every rank. Backward, the gradients are summed too."""
    group = communicator(comm)

    def run(out: Array, x: Array) -> None:
        group.Allreduce(x, out)

    return _on_leaves("allreduce", group, run, _summable(x), lambda y: allreduce(y, comm=group))


def gather(x: Any, root: int = 0, *, comm: MPI.Comm | None = None) -> Any:
    """Every rank's `x`, stacked along a new first axis on the root, and zeros elsewhere."""
    group = rooted(comm, root)

    def run(out: Array, x: Array) -> None:
        group.Gather(x, _on_root(out, group.rank == root), root)

    return _on_leaves(
        "gather", group, run, x, lambda y: scatter(y, root, comm=group), lambda s: (group.size, *s)
    )


def scatter(x: Any, root: int = 0, *, comm: MPI.Comm | None = None) -> Any:
    """The root's `x[rank]`. The other ranks' `x` gives only the shape and type."""
    group = rooted(comm, root)

    def run(out: Array, x: Array) -> None:
        group.Scatter(x, out, root)

    row = partial(_row, "scatter", group)
    return _on_leaves("scatter", group, run, x, lambda y: gather(y, root, comm=group), row)


def allgather(x: Any, *, comm: MPI.Comm | None = None) -> Any:
    """Every rank's `x`, stacked along a new first axis, on every rank."""
    group = communicator(comm)

    def run(out: Array, x: Array) -> None:
        group.Allgather(x, out)

    return _on_leaves(
        "allgather",
        group,
        run,
        x,
        lambda y: reduce_scatter(y, comm=group),
        lambda s: (group.size, *s),
    )


def reduce_scatter(x: Any, *, comm: MPI.Comm | None = None) -> Any:
    """The sum of `x[rank]` over the ranks."""
    group = communicator(comm)

    def run(out: Array, x: Array) -> None:
        group.Reduce_scatter_block(x, out)

    row = partial(_row, "reduce_scatter", group)
    return _on_leaves(
        "reduce_scatter", group, run, _summable(x), lambda y: allgather(y, comm=group), row
    )


def alltoall(x: Any, *, comm: MPI.Comm | None = None) -> Any:
    """Every rank's `x[rank]`, stacked along the first axis."""
    group = communicator(comm)

    def run(out: Array, x: Array) -> None:
        group.Alltoall(x, out)

    def same(shape: Shape) -> Shape:
        return group.size, *_row("alltoall", group, shape)

    return _on_leaves("alltoall", group, run, x, lambda y: alltoall(y, comm=group), same)


def rooted(comm: MPI.Comm | None, root: int) -> MPI.Intracomm:
    group = communicator(comm)
    if root not in range(group.size):
        raise PerfkitError(f"root is {root!r}. Choose a rank from 0 to {group.size - 1}.")
    return group


def _row(name: str, comm: MPI.Comm, shape: Shape) -> Shape:
    if shape[:1] != (comm.size,):
        raise PerfkitError(
            f"{name} got the shape {shape} on {comm.size} ranks. "
            "On every rank, pass an array with one row per rank."
        )
    return shape[1:]


def _on_root(out: Array, is_root: bool) -> Array | None:
    if is_root:
        return out
    out.fill(0)
    return None


def _summable(tree: Any) -> Any:
    return jax.tree.map(lambda x: x * 1 if jnp.result_type(x).kind == "b" else x, tree)


def _on_leaves(
    name: str,
    comm: MPI.Comm,
    run: Callable[[Array, Array], None],
    tree: Any,
    transpose: Callable[[jax.Array], jax.Array],
    shape: Callable[[Shape], Shape] = tuple,
) -> Any:
    def one(leaf: Any) -> jax.Array:
        x = jnp.asarray(leaf)
        if jnp.issubdtype(x.dtype, jnp.floating) and x.itemsize < 4:  # MPI has no such types
            return one(x.astype(jnp.float32)).astype(x.dtype)
        result = jax.ShapeDtypeStruct(shape(x.shape), x.dtype)
        return apply(MpiOperation(name, run, result, lambda y, _: transpose(y), comm=comm), x)

    return jax.tree.map(one, tree)

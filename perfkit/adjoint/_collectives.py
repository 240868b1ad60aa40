"""Collective operations. Each takes an array or a pytree, of the same shapes on every rank."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from mpi4py import MPI

from perfkit import PerfkitError
from perfkit.adjoint._operation import Array, Operation, communicator

Shape = tuple[int, ...]


def bcast(x: Any, root: int = 0, *, comm: MPI.Comm | None = None) -> Any:
    """The root's `x`, on every rank. Backward, the root gets the sum of the gradients."""
    group = rooted(comm, root)

    def run(out: Array, x: Array) -> None:
        if group.rank == root:
            out[...] = x
        group.Bcast(out, root)

    return _apply("bcast", run, x, lambda y: reduce(y, root, comm=group))


def reduce(x: Any, root: int = 0, *, comm: MPI.Comm | None = None) -> Any:
    """The sum of `x` over the ranks on the root, and zeros elsewhere."""
    group = rooted(comm, root)

    def run(out: Array, x: Array) -> None:
        group.Reduce(x, _on_root(out, group.rank == root), MPI.SUM, root)

    return _apply("reduce", run, _summable(x), lambda y: bcast(y, root, comm=group))


def allreduce(x: Any, *, comm: MPI.Comm | None = None) -> Any:
    """The sum of `x` over the ranks, on every rank. Backward, the gradients are summed too."""
    group = communicator(comm)

    def run(out: Array, x: Array) -> None:
        group.Allreduce(x, out)

    return _apply("allreduce", run, _summable(x), lambda y: allreduce(y, comm=group))


def gather(x: Any, root: int = 0, *, comm: MPI.Comm | None = None) -> Any:
    """Every rank's `x`, stacked along a new first axis on the root, and zeros elsewhere."""
    group = rooted(comm, root)

    def run(out: Array, x: Array) -> None:
        group.Gather(x, _on_root(out, group.rank == root), root)

    return _apply(
        "gather", run, x, lambda y: scatter(y, root, comm=group), lambda s: (group.size, *s)
    )


def scatter(x: Any, root: int = 0, *, comm: MPI.Comm | None = None) -> Any:
    """The root's `x[rank]`. The other ranks' `x` gives only the shape and type."""
    group = rooted(comm, root)

    def run(out: Array, x: Array) -> None:
        group.Scatter(x, out, root)

    def row(shape: Shape) -> Shape:
        if shape[:1] != (group.size,):
            raise PerfkitError(
                f"scatter got the shape {shape} on {group.size} ranks. "
                "On every rank, pass an array with one row per rank."
            )
        return shape[1:]

    return _apply("scatter", run, x, lambda y: gather(y, root, comm=group), row)


def allgather(x: Any, *, comm: MPI.Comm | None = None) -> Any:
    """Every rank's `x`, stacked along a new first axis, on every rank."""
    group = communicator(comm)

    def run(out: Array, x: Array) -> None:
        group.Allgather(x, out)

    return _apply(
        "allgather", run, x, lambda y: _reduce_scatter(y, group), lambda s: (group.size, *s)
    )


def _reduce_scatter(x: jax.Array, comm: MPI.Comm) -> Any:
    def run(out: Array, x: Array) -> None:
        comm.Reduce_scatter_block(x, out)

    return _apply("reduce_scatter", run, x, lambda y: allgather(y, comm=comm), lambda s: s[1:])


def rooted(comm: MPI.Comm | None, root: int) -> MPI.Intracomm:
    group = communicator(comm)
    if root not in range(group.size):
        raise PerfkitError(f"root is {root!r}. Choose a rank from 0 to {group.size - 1}.")
    return group


def _on_root(out: Array, is_root: bool) -> Array | None:
    if is_root:
        return out
    out.fill(0)
    return None


def _summable(tree: Any) -> Any:
    return jax.tree.map(lambda x: x * 1 if jnp.result_type(x).kind == "b" else x, tree)


def _apply(
    name: str,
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
        return Operation(name, run, result, lambda y: [transpose(y)])(x)

    return jax.tree.map(one, tree)

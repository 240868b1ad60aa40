"""Messages between two ranks. Backward, each travels the other way."""

from typing import Any

import jax
import jax.numpy as jnp
from mpi4py import MPI

from perfkit import PerfkitError
from perfkit.adjoint._operation import apply, communicator
from perfkit.adjoint._primitive import SAME_BATCH, Array, MpiOperation

Like = jax.Array | jax.ShapeDtypeStruct | Array


def send(x: Any, dest: int | None, *, tag: int = 0, comm: MPI.Comm | None = None) -> None:
    """Send `x` to `dest`. Backward, receive its gradient."""
    x = jnp.asarray(x)
    _exchange("send", x, dest, None, _nothing(x), tag, communicator(comm))


def recv(
    like: Like, source: int | None, *, tag: int = 0, comm: MPI.Comm | None = None
) -> jax.Array:
    """Receive an array with the shape and type of `like`. Backward, send back its gradient."""
    result = _described(like)
    # Taken from `like` if that is traced, so that it is batched whenever `like` is.
    empty = like.ravel()[:0] if isinstance(like, jax.core.Tracer) else jnp.zeros(0, result.dtype)
    return _exchange("recv", empty, None, source, result, tag, communicator(comm))


def sendrecv(
    x: Any,
    dest: int | None,
    source: int | None,
    *,
    like: Like | None = None,
    tag: int = 0,
    comm: MPI.Comm | None = None,
) -> jax.Array:
    """Send `x` to `dest` while receiving from `source`. A source of None gives zeros."""
    x = jnp.asarray(x)
    result = _described(x if like is None else like)
    if result.dtype != x.dtype:
        raise PerfkitError(
            f"sendrecv would send {x.dtype} and receive {result.dtype}. "
            "Use one type, or send and recv."
        )
    return _exchange("sendrecv", x, dest, source, result, tag, communicator(comm))


def _exchange(
    name: str,
    x: jax.Array,
    dest: int | None,
    source: int | None,
    result: jax.ShapeDtypeStruct,
    tag: int,
    comm: MPI.Comm,
) -> jax.Array:
    to, origin = _peer("dest", dest, comm), _peer("source", source, comm)
    if tag < 0:
        raise PerfkitError(f"tag is {tag}. Name the tag, so that the gradient can find its way.")
    status = MPI.Status()

    def mismatch(received: object, out: Array) -> PerfkitError:
        return PerfkitError(
            f"Rank {origin} sent {received} bytes where {name} expected {out.nbytes}. "
            f"Receive with the sender's shape and type. {SAME_BATCH}"
        )

    def run(out: Array, x: Array) -> None:
        try:
            comm.Sendrecv((x, MPI.BYTE), to, tag, (out, MPI.BYTE), origin, tag, status)
        except MPI.Exception as error:
            if error.Get_error_class() != MPI.ERR_TRUNCATE:
                raise
            raise mismatch("more", out) from None
        if origin == MPI.PROC_NULL:
            out.fill(0)
        elif status.Get_count() != out.nbytes:
            raise mismatch(status.Get_count(), out)

    shape, reverse = x.shape, {"send": "recv", "recv": "send"}.get(name, name)

    def transpose(y: jax.Array, _: None) -> jax.Array:
        sent = jax.ShapeDtypeStruct(shape + y.shape[result.ndim :], y.dtype)  # with any batch axes
        return _exchange(reverse, y, source, dest, sent, tag, comm)

    return apply(MpiOperation(name, run, result, transpose), x)


def _peer(role: str, rank: int | None, comm: MPI.Comm) -> int:
    if rank is None or rank == MPI.PROC_NULL:
        return MPI.PROC_NULL
    if rank not in range(comm.size):
        raise PerfkitError(
            f"{role} is {rank!r}. Choose a rank from 0 to {comm.size - 1}, or None for no rank."
        )
    return int(rank)


def _described(like: Like) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(getattr(like, "shape", ()), jnp.result_type(like))


def _nothing(like: jax.Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((0,), like.dtype)

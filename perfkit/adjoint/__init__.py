"""Differentiable MPI for JAX.

The convention: each rank's arrays are variables of their own, and `jax.grad` differentiates the
sum over the ranks of what each rank's function returns.

A column of `jacfwd` moves that input on all ranks at once. Besides `linear_transpose` and the
gradient of a `while_loop`, two transforms of code that communicates are refused: `jacfwd` of a
`custom_jvp`, and `vmap` of `jvp` where an input is batched on only some ranks.
"""

from perfkit.adjoint._requirements import importing_from_jax

with importing_from_jax():
    from perfkit.adjoint import _operation  # noqa: F401

from perfkit.adjoint._abort import abort_on_uncaught_exception
from perfkit.adjoint._collectives import (
    allgather,
    allreduce,
    alltoall,
    bcast,
    gather,
    reduce,
    reduce_scatter,
    scatter,
)
from perfkit.adjoint._halo import halo_exchange
from perfkit.adjoint._messages import recv, send, sendrecv
from perfkit.adjoint._minimize import minimize
from perfkit.adjoint._sparse import SparseMatrix, solve

__all__ = [
    "SparseMatrix",
    "allgather",
    "allreduce",
    "alltoall",
    "bcast",
    "gather",
    "halo_exchange",
    "minimize",
    "recv",
    "reduce",
    "reduce_scatter",
    "scatter",
    "send",
    "sendrecv",
    "solve",
]

abort_on_uncaught_exception()

"""Differentiable MPI for JAX.

The convention: each rank's arrays are variables of their own, and `jax.grad` differentiates the
sum over the ranks of what each rank's function returns.
"""

from perfkit.adjoint._collectives import allgather, allreduce, bcast, gather, reduce, scatter
from perfkit.adjoint._halo import halo_exchange
from perfkit.adjoint._messages import recv, send, sendrecv

__all__ = [
    "allgather",
    "allreduce",
    "bcast",
    "gather",
    "halo_exchange",
    "recv",
    "reduce",
    "scatter",
    "send",
    "sendrecv",
]

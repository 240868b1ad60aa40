"""Calling an operation. Until the first call, perfkit has changed nothing that JAX does."""

from functools import cache
from typing import Any

import jax
from mpi4py import MPI

from perfkit import PerfkitError
from perfkit.adjoint import _anchor
from perfkit.adjoint._primitive import MpiOperation, bind
from perfkit.adjoint._requirements import unsupported
from perfkit.adjoint._self_test import self_test

_install = cache(_anchor.install)


@cache  # a failure is not cached, so every call fails
def _prepare() -> None:
    try:
        _install()
        fault = self_test()
    except Exception as error:
        raise PerfkitError(unsupported(f"its self-test raised {error!r}")) from error
    if fault:
        raise PerfkitError(unsupported(f"its self-test found {fault}"))


def apply(operation: MpiOperation, *inputs: Any) -> jax.Array:
    _prepare()
    out: jax.Array = bind(operation, *inputs)
    return out


def communicator(comm: MPI.Comm | None) -> MPI.Intracomm:
    comm = MPI.COMM_WORLD if comm is None else comm
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise PerfkitError(
            f"comm is {comm!r}. Pass an mpi4py intracommunicator that this rank belongs to."
        )
    return comm

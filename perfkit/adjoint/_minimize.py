"""A SciPy optimiser on the root, with the other ranks following its signals."""

import re
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np
from mpi4py import MPI

from perfkit import PerfkitError, region
from perfkit.adjoint._abort import abort
from perfkit.adjoint._collectives import rooted
from perfkit.adjoint._objective import Objective
from perfkit.adjoint._operation import Array

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

GRACE_SECONDS = 5  # how long a rank that failed waits for the others before it aborts them
WITHOUT_GRADIENT = {"nelder-mead", "powell", "cobyla", "cobyqa"}
WITH_HESSIAN = {"dogleg", "trust-exact"}
WITH_HESSIAN_PRODUCT = {"newton-cg", "trust-ncg", "trust-krylov"}


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: tuple[Any, ...] = (),
    *,
    method: str | Callable[..., Any] = "L-BFGS-B",
    max_evaluations: int | None = None,
    root: int = 0,
    comm: MPI.Comm | None = None,
    **keywords: Any,
) -> "OptimizeResult":
    """Minimise the sum over the ranks of `fun(x, *args)`, starting from the root's `x0`.

    `x0` and `args` are pytrees of arrays, and `fun` is compiled with `jit`. `method` and the other
    keywords go to `scipy.optimize.minimize`, which sees `x` as one vector. Every rank gets the
    result, with `x` in the form of `x0` and `history`, the objective at each evaluation. After
    `max_evaluations`, the result is the lowest point so far.
    """
    if max_evaluations is not None and max_evaluations < 1:
        raise PerfkitError(f"max_evaluations is {max_evaluations}. Allow at least one.")
    with region("startup", "startup"):
        from scipy.optimize import OptimizeResult

        objective = Objective(fun, x0, args)
        team = _Team(objective, rooted(comm, root).Dup(), root)
    result = None
    with suppress(_Failed):
        if team.comm.rank == root:
            result = team.lead(method, max_evaluations, keywords)
        else:
            team.follow()
    result = team.finish(result)
    return OptimizeResult(result, x=objective.unflatten(result["x"]))


class _Signal(IntEnum):
    OBJECTIVE = 0
    GRADIENT = 1
    HESSIAN_PRODUCT = 2
    STOP = 3


class _Failed(BaseException):
    """Raised on every rank together, once any rank's evaluation has failed."""


class _Spent(BaseException):
    """No evaluations are left."""


class _Team:
    def __init__(self, objective: Objective, comm: MPI.Intracomm, root: int) -> None:
        self.objective, self.comm, self.root = objective, comm, root
        self.error: BaseException | None = None

    def lead(self, method: Any, limit: int | None, keywords: dict[str, Any]) -> Any:
        from scipy import optimize

        name = method.lower() if isinstance(method, str) else ""
        signal = _Signal.OBJECTIVE if name in WITHOUT_GRADIENT else _Signal.GRADIENT
        history: list[float] = []
        best: dict[str, Any] = {"x": self.objective.start, "fun": np.inf}

        def objective(x: Array) -> Any:
            if len(history) == limit:
                raise _Spent
            value, gradient = self._evaluate(*self._signal(signal, x))
            history.append(value)
            if value < best["fun"]:
                best.update(x=x.copy(), fun=value)
            return (value, gradient) if signal == _Signal.GRADIENT else value

        def product(x: Array, direction: Array) -> Array:
            return self._evaluate(*self._signal(_Signal.HESSIAN_PRODUCT, x, direction))[1]

        derivatives: dict[str, Any] = {"jac": True} if signal == _Signal.GRADIENT else {}
        if name in WITH_HESSIAN_PRODUCT:
            derivatives["hessp"] = product
        if name in WITH_HESSIAN:
            derivatives["hess"] = lambda x: np.array([product(x, e) for e in np.eye(len(x))])
        result = None
        try:
            found = optimize.minimize(
                objective, self.objective.start, method=method, **derivatives | keywords
            )
            result = {**found, "history": np.array(history)}
        except _Spent:
            stopped = {"success": False, "message": f"Stopped after {limit} evaluations."}
            result = {**best, **stopped, "nfev": limit, "history": np.array(history)}
        except _Failed:
            raise
        except BaseException as error:
            self.error = error
        self._signal(_Signal.STOP)
        return result

    def follow(self) -> None:
        while (order := self._signal())[0] != _Signal.STOP:
            self._evaluate(*order)

    def finish(self, result: Any) -> Any:
        """The root's result on every rank, or an exception on every rank."""
        errors = self.comm.allgather(self.error and f"{type(self.error).__name__}: {self.error}")
        result = self.comm.bcast(result, self.root)
        self.comm.Free()
        if self.error is not None:
            # XLA reports an exception in a callback as text.
            ours = re.search(r"^PerfkitError: (.*)", str(self.error), re.MULTILINE)
            raise PerfkitError(ours[1]) if ours else self.error
        for rank, error in enumerate(errors):
            if error:
                raise PerfkitError(f"minimize stopped because rank {rank} raised {error}")
        return result

    def _signal(self, signal: int = _Signal.STOP, *vectors: Array) -> tuple[int, Array, Array]:
        """Broadcast the root's signal, with a point and a direction."""
        message = np.zeros(1 + 2 * self.objective.start.size)
        message[: 1 + sum(map(len, vectors))] = np.concatenate([[signal], *vectors])
        with region("signal"):
            self.comm.Bcast(message, self.root)
        x, direction = message[1:].reshape(2, -1)
        return int(message[0]), x, direction

    def _evaluate(self, signal: int, x: Array, direction: Array) -> tuple[float, Array]:
        totals = np.zeros(2 + x.size)  # ranks that failed, value, gradient or Hessian product
        try:
            if signal == _Signal.HESSIAN_PRODUCT:
                totals[2:] = self.objective.hessian_product(x, direction)
            else:
                self.objective.prepare(gradient=signal == _Signal.GRADIENT)
        except BaseException as error:
            self.error = error
        if self.error is not None or signal == _Signal.HESSIAN_PRODUCT:
            return self._add(totals)
        with region("step", "solve"):
            try:
                totals[1], totals[2:] = self.objective(x, gradient=signal == _Signal.GRADIENT)
            except BaseException as error:
                self.error = error
            return self._add(totals)

    def _add(self, totals: Array) -> tuple[float, Array]:
        totals[0] = self.error is not None
        with region("allreduce"):
            request = self.comm.Iallreduce(MPI.IN_PLACE, totals)
            if self.error is not None:
                _wait_or_abort(request, self.error)
            request.Wait()
        if totals[0]:
            raise _Failed
        return float(totals[1]), totals[2:]


def _wait_or_abort(request: MPI.Request, error: BaseException) -> None:
    """The others may be inside an operation that this rank never reached. Only an abort ends it."""
    deadline = time.monotonic() + GRACE_SECONDS
    while not request.Test():
        if time.monotonic() > deadline:
            print(f"minimize failed on rank {MPI.COMM_WORLD.rank}:", file=sys.stderr)
            traceback.print_exception(error)
            abort()
        time.sleep(0.001)

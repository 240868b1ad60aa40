"""A SciPy optimiser on the root, with the other ranks following its signals."""

import re
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np
from mpi4py import MPI

from perfkit import PerfkitError, region
from perfkit.adjoint._abort import abort
from perfkit.adjoint._collectives import rooted
from perfkit.adjoint._objective import Objective
from perfkit.adjoint._primitive import Array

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
    result = None
    with suppress(_Failed):
        with region("startup", "startup"):
            from scipy.optimize import OptimizeResult

            objective = Objective(fun, x0, args)
            driver = _Driver(objective, method, rooted(comm, root).Dup(), root)
            driver.warm_up()
        if driver.comm.rank == root:
            result = driver.optimize(max_evaluations, keywords)
        else:
            driver.serve()
    result = driver.finish(result)
    return OptimizeResult(result, x=objective.unflatten(result["x"]))


class _Signal(IntEnum):
    EVALUATE = 0
    HESSIAN_PRODUCT = 1
    STOP = 2


class _Failed(BaseException):
    """Raised on every rank together, once any rank's evaluation has failed."""


class _LimitReached(BaseException):
    """No evaluations are left."""


class _Driver:
    def __init__(self, objective: Objective, method: Any, comm: MPI.Intracomm, root: int) -> None:
        self.objective, self.method, self.comm, self.root = objective, method, comm, root
        self.name = method.lower() if isinstance(method, str) else ""
        self.gradient = self.name not in WITHOUT_GRADIENT
        self.error: BaseException | None = None

    def warm_up(self) -> None:
        """Compile, and run new code once at the start: its first run loads PETSc, for one."""
        hessian = self.name in WITH_HESSIAN | WITH_HESSIAN_PRODUCT
        with self._summed(1) as new:
            new[0] = self.objective.compile(self.gradient, hessian)
        if not new[0]:
            return
        if self.name:  # SciPy imports some methods on first use, and refuses unknown ones later
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                self._scipy(lambda x: (x @ x, 2 * x), lambda _, v: 2 * v, np.ones(1), {})
        start = self._signal(_Signal.EVALUATE, self.objective.start)[1]
        with self._summed(0):
            self.objective(start)
            if hessian:
                self.objective.hessian_product(start, np.ones_like(start))

    def optimize(self, limit: int | None, keywords: dict[str, Any]) -> Any:
        history: list[float] = []
        best: dict[str, Any] = {"x": self.objective.start, "fun": np.inf}

        def objective(x: Array) -> tuple[float, Array]:
            if len(history) == limit:
                raise _LimitReached
            value, gradient = self._evaluate(*self._signal(_Signal.EVALUATE, x))
            history.append(value)
            if value < best["fun"]:
                best.update(x=x.copy(), fun=value)
            return value, gradient

        def product(x: Array, direction: Array) -> Array:
            return self._evaluate(*self._signal(_Signal.HESSIAN_PRODUCT, x, direction))[1]

        result = None
        try:
            found = self._scipy(objective, product, self.objective.start, keywords)
            result = {**found, "history": np.array(history)}
        except _LimitReached:
            stopped = {"success": False, "message": f"Stopped after {limit} evaluations."}
            result = {**best, **stopped, "nfev": limit, "history": np.array(history)}
        except _Failed:
            raise
        except BaseException as error:
            self.error = error
        self._signal(_Signal.STOP)
        return result

    def _scipy(self, objective: Any, product: Any, start: Array, keywords: dict[str, Any]) -> Any:
        """Give the method those derivatives that it uses."""
        from scipy import optimize

        derivatives: dict[str, Any] = {"jac": True} if self.gradient else {}
        if self.name in WITH_HESSIAN_PRODUCT:
            derivatives["hessp"] = product
        if self.name in WITH_HESSIAN:
            derivatives["hess"] = lambda x: np.array([product(x, e) for e in np.eye(len(x))])
        fun = objective if self.gradient else lambda x: objective(x)[0]
        return optimize.minimize(fun, start, method=self.method, **derivatives | keywords)

    def serve(self) -> None:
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
        """The value, with the gradient or the Hessian product."""
        name = "hessian_product" if signal == _Signal.HESSIAN_PRODUCT else "step"
        with region(name, "solve"), self._summed(1 + x.size) as totals:
            if signal == _Signal.HESSIAN_PRODUCT:
                totals[1:] = self.objective.hessian_product(x, direction)
            else:
                totals[0], totals[1:] = self.objective(x)
        return float(totals[0]), totals[1:]

    @contextmanager
    def _summed(self, size: int) -> Iterator[Array]:
        """Numbers to fill in, which are then summed over the ranks, unless a rank has failed."""
        totals = np.zeros(1 + size)
        try:
            yield totals[1:]
        except BaseException as error:
            self.error, totals[0] = error, 1
        with region("allreduce"):
            request = self.comm.Iallreduce(MPI.IN_PLACE, totals)
            if self.error is not None:
                _wait_or_abort(request, self.error)
            request.Wait()
        if totals[0]:
            raise _Failed


def _wait_or_abort(request: MPI.Request, error: BaseException) -> None:
    """The others may be inside an operation that this rank never reached. Only an abort ends it."""
    deadline = time.monotonic() + GRACE_SECONDS
    while not request.Test():
        if time.monotonic() > deadline:
            print(f"minimize failed on rank {MPI.COMM_WORLD.rank}:", file=sys.stderr)
            traceback.print_exception(error)
            abort()
        time.sleep(0.001)

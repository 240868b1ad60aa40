"""One rank's term of an objective, as compiled functions of a flat vector."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakSet

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from perfkit import PerfkitError, region
from perfkit.adjoint._primitive import Array

_has_run: WeakSet[Any] = WeakSet()  # jaxprs, which JAX keeps for as long as their compiled code


class Objective:
    def __init__(self, fun: Callable[..., Any], x0: Any, args: tuple[Any, ...]) -> None:
        self._args = jax.device_put(args)
        floats = jax.tree.map(lambda x: np.asarray(x, jnp.result_type(x, float)), x0)
        flat, self._unravel = ravel_pytree(floats)
        self._term, self._dtype = _Term(fun, self._unravel), flat.dtype
        self.start = np.asarray(flat, float)
        self.unflatten(self.start)  # which compiles, the first time

    def unflatten(self, x: Array) -> Any:
        return jax.tree.map(np.array, self._unravel(jax.device_put(x.astype(self._dtype))))

    def compile(self, gradient: bool, hessian: bool) -> bool:
        """Whether any of the code is new. Forward and backward are apart so that each is timed."""
        x = self.start.astype(self._dtype)
        traced = {"forward": _forward.trace(self._term, gradient, x, self._args)}
        if gradient:
            traced["backward"] = _backward.trace(*traced["forward"].out_info)
        if hessian:
            traced["hessian"] = _hessian_product.trace(self._term, x, x, self._args)
        self._compiled = {name: function.lower().compile() for name, function in traced.items()}
        new = {function.jaxpr for function in traced.values()} - set(_has_run)
        _has_run.update(new)
        return bool(new)

    def __call__(self, x: Array) -> tuple[float, Array | float]:
        with region("forward"):
            forward = self._compiled["forward"]
            value, pullback = jax.block_until_ready(forward(x.astype(self._dtype), self._args))
        if pullback is None:
            return float(value), 0.0
        with region("backward"):
            return float(value), np.asarray(self._compiled["backward"](value, pullback))

    def hessian_product(self, x: Array, direction: Array) -> Array:
        points = x.astype(self._dtype), direction.astype(self._dtype)
        return np.asarray(self._compiled["hessian"](*points, self._args))


@dataclass(frozen=True)
class _Term:
    """Equal for the same function and form of `x`, so that `jit` compiles it once."""

    fun: Callable[..., Any]
    unravel: Callable[[jax.Array], Any]

    def __call__(self, args: tuple[Any, ...], x: jax.Array) -> jax.Array:
        value = jnp.asarray(self.fun(self.unravel(x), *args))
        if value.shape:
            raise PerfkitError(
                f"The objective returned the shape {value.shape}. "
                "Return this rank's term, a scalar."
            )
        return value.astype(jnp.result_type(value, float))


@partial(jax.jit, static_argnums=(0, 1))
def _forward(term: _Term, gradient: bool, x: jax.Array, args: tuple[Any, ...]) -> Any:
    return jax.vjp(partial(term, args), x) if gradient else (term(args, x), None)


@jax.jit
def _backward(value: jax.Array, pullback: Any) -> Any:
    return pullback(jnp.ones_like(value))[0]


@partial(jax.jit, static_argnums=0)
def _hessian_product(term: _Term, x: jax.Array, direction: jax.Array, args: tuple[Any, ...]) -> Any:
    # Not `jvp`, which a user's `custom_vjp` would refuse.
    return jax.vjp(jax.grad(partial(term, args)), x)[1](direction)[0]

"""One rank's term of an objective, as compiled functions of a flat vector."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

import jax
import jax.numpy as jnp
import numpy as np

from perfkit import PerfkitError, region
from perfkit.adjoint._operation import Array

_has_run: WeakSet[Any] = WeakSet()  # jaxprs, which JAX keeps for as long as their compiled code


class Objective:
    def __init__(self, fun: Callable[..., Any], x0: Any, args: tuple[Any, ...]) -> None:
        self._fun, self._args = fun, jax.device_put(args)
        leaves, self._tree = jax.tree.flatten(x0)
        self._shapes = [np.shape(leaf) for leaf in leaves]
        self._dtypes = [jnp.result_type(leaf, float) for leaf in leaves]
        self._ends = np.cumsum([np.size(leaf) for leaf in leaves])
        self.start = _flatten(x0)

    def unflatten(self, x: Array) -> Any:
        parts = zip(np.split(x, self._ends[:-1]), self._shapes, self._dtypes, strict=True)
        return jax.tree.unflatten(self._tree, (p.reshape(s).astype(t) for p, s, t in parts))

    def compile(self, gradient: bool, hessian: bool) -> bool:
        """Whether any of the code is new. Forward and backward are apart so that each is timed."""
        x = self.unflatten(self.start)
        traced = {"forward": _forward.trace(self._fun, gradient, x, self._args)}
        if gradient:
            traced["backward"] = _backward.trace(*traced["forward"].out_info)
        if hessian:
            traced["hessian"] = _hessian_product.trace(self._fun, x, x, self._args)
        self._compiled = {name: function.lower().compile() for name, function in traced.items()}
        new = {function.jaxpr for function in traced.values()} - set(_has_run)
        _has_run.update(new)
        return bool(new)

    def __call__(self, x: Array) -> tuple[float, Array | float]:
        with region("forward"):
            forward = self._compiled["forward"]
            value, pullback = jax.block_until_ready(forward(self.unflatten(x), self._args))
        if pullback is None:
            return float(value), 0.0
        with region("backward"):
            return float(value), _flatten(self._compiled["backward"](value, pullback))

    def hessian_product(self, x: Array, direction: Array) -> Array:
        points = self.unflatten(x), self.unflatten(direction)
        return _flatten(self._compiled["hessian"](*points, self._args))


def _flatten(tree: Any) -> Array:
    return np.concatenate([np.asarray(leaf).ravel() for leaf in jax.tree.leaves(tree)], dtype=float)


def _term(fun: Callable[..., Any], args: tuple[Any, ...], x: Any) -> jax.Array:
    value = jnp.asarray(fun(x, *args))
    if value.shape:
        raise PerfkitError(
            f"The objective returned the shape {value.shape}. Return this rank's term, a scalar."
        )
    return value.astype(jnp.result_type(value, float))


@partial(jax.jit, static_argnums=(0, 1))
def _forward(fun: Callable[..., Any], gradient: bool, x: Any, args: tuple[Any, ...]) -> Any:
    term = partial(_term, fun, args)
    return jax.vjp(term, x) if gradient else (term(x), None)


@jax.jit
def _backward(value: jax.Array, pullback: Any) -> Any:
    return pullback(jnp.ones_like(value))


@partial(jax.jit, static_argnums=0)
def _hessian_product(fun: Callable[..., Any], x: Any, direction: Any, args: tuple[Any, ...]) -> Any:
    return jax.vjp(jax.grad(partial(_term, fun, args)), x)[1](direction)

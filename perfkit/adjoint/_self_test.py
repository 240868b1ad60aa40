"""A check that this JAX runs and differentiates an operation as every rank must."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from perfkit.adjoint import _internals
from perfkit.adjoint._primitive import Array, MpiOperation, bind


def self_test() -> str | None:
    """What went wrong, if anything."""
    calls = []

    def doubling(name: str) -> MpiOperation:
        def run(out: Array, x: Array) -> None:
            calls.append(name)
            out[...] = 2 * x

        result = jax.ShapeDtypeStruct((), np.float32)
        return MpiOperation("", run, result, lambda y, _: bind(doubling(name.upper()), y))

    def constant_and_unused() -> tuple[()]:
        bind(doubling("a"), np.float32(1))
        return ()

    def step(x: jax.Array, _: None) -> tuple[jax.Array, None]:
        x = bind(doubling("b"), x)
        lax.cond(x > 0, jax.jit(constant_and_unused), lambda: ())
        return x, None

    def function(x: jax.Array) -> Any:
        constant_and_unused()
        return jax.checkpoint(lambda x: lax.scan(step, x, length=2)[0])(x)

    def both_modes(x: jax.Array) -> jax.Array:
        forward = jax.jvp(lambda x: (constant_and_unused(), bind(doubling("b"), x)), [x], [x])
        return jnp.stack([forward[1][1], jax.grad(function)(x)])

    with _internals.outside_all_traces():
        derivatives = jax.jit(both_modes)(np.float32(1)).tolist()
    if "".join(calls) != "aabb" + "ababa" + "baba" + "ABABA":
        return "operations that were skipped or out of order"
    return None if derivatives == [2, 4] else "a wrong derivative"

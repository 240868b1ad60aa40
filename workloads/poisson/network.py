"""The network for κ: 2-20-20-20-1 with tanh, and κ = |output + 5|."""

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

WIDTHS = 2, 20, 20, 20, 1
BLOCK = 1024  # points whose activations fit in a core's cache

Layers = list[tuple[Any, Any]]  # weights [out, in] and biases [out, 1]


def initial(seed: int) -> Layers:
    """Glorot's uniform weights, and no biases."""
    random = np.random.default_rng(seed)
    return [
        (random.uniform(-1, 1, (n, m)) * np.sqrt(6 / (m + n)), np.zeros((n, 1)))
        for m, n in pairwise(WIDTHS)
    ]


def kappa(layers: Layers, y: Any, x: Any, blocked: bool = True) -> jax.Array:
    """κ on the grid of a column `y` and a row `x`."""
    shape = y.size, x.size
    points = jnp.stack(jnp.broadcast_arrays(x, y)).reshape(2, -1)
    if blocked:
        blocks = -(-points.shape[1] // BLOCK)
        padded = jnp.pad(points, [(0, 0), (0, blocks * BLOCK - points.shape[1])])
        output = _by_blocks(layers, padded.reshape(2, blocks, BLOCK).swapaxes(0, 1))
    else:
        output = _activations(layers, points)[-1]
    return jnp.abs(output.ravel()[: points.shape[1]].reshape(shape) + 5)


def _activations(layers: Layers, points: jax.Array) -> list[jax.Array]:
    found = [points]
    for weights, biases in layers[:-1]:
        found.append(jnp.tanh(weights @ found[-1] + biases))
    weights, biases = layers[-1]
    return [*found, weights @ found[-1] + biases]


@jax.custom_vjp
def _by_blocks(layers: Layers, blocks: jax.Array) -> jax.Array:
    output: jax.Array = jax.lax.map(lambda points: _activations(layers, points)[-1], blocks)
    return output


def _forward(layers: Layers, blocks: jax.Array) -> Any:
    return _by_blocks(layers, blocks), (layers, blocks)


def _backward(saved: Any, cotangents: jax.Array) -> Any:
    layers, blocks = saved
    single = jax.tree.map(jnp.float32, layers)

    def add(total: Layers, block: Any) -> Any:
        points, cotangent = map(jnp.float32, block)
        (part,) = jax.vjp(lambda p: _activations(p, points)[-1], single)[1](cotangent)
        return jax.tree.map(jnp.add, total, part), None

    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, layers), (blocks, cotangents))[0], None


_by_blocks.defvjp(_forward, _backward)

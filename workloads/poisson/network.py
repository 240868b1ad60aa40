"""The network for κ: 2-20-20-20-1 with tanh, and κ = |output + 5|."""

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev

from perfkit.workloads.poisson.problem import Array

WIDTHS = 2, 20, 20, 20, 1
NODES = 48  # per side of a rank's block
RESOLVED = 1e-12  # the most that a neuron's last Chebyshev coefficients may be
_NODES = chebyshev.chebpts1(NODES)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, NODES - 1))

Layers = list[tuple[Any, Any]]  # weights [out, in] and biases [out, 1]


def initial(seed: int) -> Layers:
    """Glorot's uniform weights, and no biases."""
    random = np.random.default_rng(seed)
    return [
        (random.uniform(-1, 1, (n, m)) * np.sqrt(6 / (m + n)), np.zeros((n, 1)))
        for m, n in pairwise(WIDTHS)
    ]


def kappa(layers: Layers, y: Array, x: Array, interpolate: bool = True) -> jax.Array:
    """κ on the grid of an ascending column `y` and row `x`."""
    if interpolate and min(y.size, x.size) > NODES:
        return jnp.abs(_interpolated(layers, y, x) + 5)
    return jnp.abs(_activations(layers, y, x)[-1][0] + 5)


def _activations(layers: Layers, y: Any, x: Any) -> list[jax.Array]:
    """Each layer's output, indexed [neuron, y, x]."""
    found = [jnp.stack(jnp.broadcast_arrays(x, y)).reshape(2, -1)]
    for weights, biases in layers[:-1]:
        found.append(jnp.tanh(weights @ found[-1] + biases))
    weights, biases = layers[-1]
    found.append(weights @ found[-1] + biases)
    return [layer.reshape(-1, y.size, x.size) for layer in found[1:]]


def _interpolated(layers: Layers, y: Array, x: Array) -> jax.Array:
    """The network is analytic, so its values at a few Chebyshev nodes usually give all the rest.

    Its gradient is then exact too, provided that every neuron is resolved. If one is not, the
    network is evaluated at each point: a row at a time, which stays in cache and keeps nothing.
    """
    (y_nodes, to_y), (x_nodes, to_x) = _chebyshev(y.ravel()), _chebyshev(x.ravel())
    *hidden, output = _activations(layers, y_nodes[:, None], x_nodes)
    neurons, highest = jax.lax.stop_gradient(jnp.concatenate(hidden)), _TO_SERIES[-2:]
    tail = jnp.maximum(jnp.abs(highest @ neurons).max(), jnp.abs(neurons @ highest.T).max())

    def from_nodes() -> Any:
        return to_y @ output[0] @ to_x.T

    def at_each_point() -> Any:
        return jax.lax.map(jax.checkpoint(lambda row: _activations(layers, row, x)[-1][0, 0]), y)

    values: jax.Array = jax.lax.cond(tail < RESOLVED, from_nodes, at_each_point)
    return values


def _chebyshev(points: Array) -> tuple[Array, Array]:
    """The nodes in the points' interval, and the matrix that interpolates from nodes to points."""
    middle, radius = (points[-1] + points[0]) / 2, (points[-1] - points[0]) / 2
    polynomials = chebyshev.chebvander((points - middle) / radius, NODES - 1)
    return middle + radius * _NODES, polynomials @ _TO_SERIES

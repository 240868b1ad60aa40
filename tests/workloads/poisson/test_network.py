import jax
import numpy as np
import pytest

from perfkit.workloads.poisson import network

Y, X = np.linspace(0, 1, 70)[:, None], np.linspace(0.5, 1, 55)[None, :]


@jax.jit(static_argnums=1)
def kappa_and_gradient(layers, interpolate):
    kappa, pullback = jax.vjp(lambda p: network.kappa(p, Y, X, interpolate), layers)
    return kappa, pullback(np.random.default_rng(0).normal(size=kappa.shape))


def smooth(layers):
    pass


def sharp(layers):
    layers[0][0][3], layers[0][1][3] = [0, 200], -100


def sharp_but_unused(layers):
    """κ is smooth, but its gradient in the weights that leave the sharp neuron is not."""
    layers[0][0][3], layers[0][1][3] = [200, 0], -150
    layers[1][0][:, 3] = 0


@pytest.mark.parametrize("change", [smooth, sharp, sharp_but_unused])
def test_interpolation_changes_neither_kappa_nor_its_gradient(change):
    layers = network.initial(0)
    change(layers)
    with jax.enable_x64():
        fast, plain = (jax.tree.leaves(kappa_and_gradient(layers, flag)) for flag in (True, False))
    for ours, theirs in zip(fast, plain, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-10)

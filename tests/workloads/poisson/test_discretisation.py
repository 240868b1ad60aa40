import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve
from support import mpi_python

from perfkit.workloads.poisson import network

GRID = 101  # divisible by neither 2 nor 3; the network is interpolated on 1, 2 and 4 ranks
SPARSE_AND_NOISY = "loss_and_gradient", {"grid": GRID, "observed": 0.5, "noise": 0.1}
MORE = {
    1: [("loss_and_gradient", {"grid": GRID, "method": method}) for method in ("fast", "paper")],
    2: [("error", {"grid": grid, "weak": weak}) for weak in (False, True) for grid in (15, 31)],
}


@cache
def evaluate(ranks):
    cases = json.dumps([SPARSE_AND_NOISY, *MORE.get(ranks, [])])
    return json.loads(mpi_python(ranks, Path(__file__).with_name("evaluate.py"), cases).stdout)


def reference_loss(theta):
    """The whole problem again, with SciPy's direct solver and f by complex steps."""
    h = 1 / (GRID + 1)
    y, x = np.mgrid[: GRID + 2, : GRID + 2] * h
    signal, used = np.stack([x.ravel(), y.ravel()]), 0
    for m, n in [(2, 20), (20, 20), (20, 20), (20, 1)]:
        weights, biases = np.split(theta[used : used + n * (m + 1)], [n * m])
        used += n * (m + 1)
        output = weights.reshape(n, m) @ signal + biases[:, None]
        signal = np.tanh(output)
    kappa = np.abs(output + 5).reshape(x.shape)

    difference = sparse.diags([1.0, -1.0], [0, -1], (GRID + 1, GRID))
    dy, dx = sparse.kron(difference, sparse.eye(GRID)), sparse.kron(sparse.eye(GRID), difference)
    across_y = sparse.diags((kappa[1:, 1:-1] + kappa[:-1, 1:-1]).ravel() / 2)
    across_x = sparse.diags((kappa[1:-1, 1:] + kappa[1:-1, :-1]).ravel() / 2)
    operator = -(dy.T @ across_y @ dy + dx.T @ across_x @ dx) / h**2

    def flux(s, t):
        return (1 + s**2 + t**2) * (1 - 2 * s) * t * (1 - t)

    y, x = y[1:-1, 1:-1].ravel(), x[1:-1, 1:-1].ravel()
    f = (flux(x + 1e-20j, y) + flux(y + 1e-20j, x)).imag * 1e20
    exact = x * (1 - x) * y * (1 - y)
    return np.sum((spsolve(operator.tocsc(), f) - exact) ** 2) / np.sum(exact**2)


@pytest.mark.parametrize("method", [1, 2], ids=["fast", "paper"])
def test_loss_and_gradient_match_finite_differences_of_a_reference(method):
    loss, gradient = evaluate(1)[method]
    theta = np.concatenate([array.ravel() for layer in network.initial(0) for array in layer])
    assert theta.size == 921
    assert loss == pytest.approx(reference_loss(theta), rel=1e-9)
    for direction in np.random.default_rng(0).normal(size=(5, theta.size)):
        ahead, behind = (reference_loss(theta + step * direction) for step in (1e-6, -1e-6))
        assert np.dot(gradient, direction) == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("ranks", [2, 3, 4, 6])
def test_loss_and_gradient_do_not_depend_on_the_ranks(ranks):
    (loss, gradient), (one_loss, one_gradient) = evaluate(ranks)[0], evaluate(1)[0]
    assert loss == pytest.approx(one_loss, rel=1e-9)
    assert np.linalg.norm(np.subtract(gradient, one_gradient)) < 1e-8 * np.linalg.norm(gradient)


@pytest.mark.parametrize("first", [1, 3], ids=["square", "rectangle"])
def test_second_order_convergence(first):
    (coarse, coarse_error), (fine, fine_error) = evaluate(2)[first : first + 2]
    assert np.log(coarse_error / fine_error) / np.log(coarse / fine) == pytest.approx(2, abs=0.1)

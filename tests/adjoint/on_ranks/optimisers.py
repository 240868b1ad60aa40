import jax.numpy as jnp
import numpy as np
import pytest
from common import RANK, SIZE, WORLD, close

from perfkit import PerfkitError, adjoint

POINTS = np.random.default_rng(0).normal(size=(SIZE, 2, 5))
START = {"slope": 0.0, "offset": np.zeros(1)}


def misfit(line, x, y):
    """Each rank fits the next rank's y, so that the objective itself communicates."""
    fitted = line["slope"] * x + line["offset"]
    return jnp.sum((adjoint.sendrecv(fitted, (RANK + 1) % SIZE, (RANK - 1) % SIZE) - y) ** 2)


def check_every_kind_of_optimiser_finds_the_least_squares_line():
    expected = np.polyfit(np.roll(POINTS[:, 0], 1, axis=0).ravel(), POINTS[:, 1].ravel(), 1)
    for method in ("L-BFGS-B", "Powell", "SLSQP", "Newton-CG", "dogleg", "trust-constr"):
        found = adjoint.minimize(misfit, START, tuple(POINTS[RANK]), method=method, root=SIZE - 1)
        assert found.success
        close([found.x["slope"], found.x["offset"][0]], expected, 1e-3)
        assert found.history.min() == pytest.approx(found.fun)


def check_bounds_and_a_limit_on_evaluations():
    data = tuple(POINTS[RANK])
    bounded = adjoint.minimize(misfit, START, data, bounds=[(7, 9), (None, None)])
    close(bounded.x["offset"], [7])
    stopped = adjoint.minimize(misfit, START, data, max_evaluations=2)
    assert (len(stopped.history), stopped.success) == (2, False)
    assert stopped.fun == stopped.history.min()
    close(WORLD.allreduce(float(misfit(stopped.x, *data))), stopped.fun)


def check_an_exception_on_one_rank_is_raised_on_all():
    def fails_on_the_last(x):
        return x**2 * (1 / (SIZE - 1 - RANK))

    with pytest.raises(ZeroDivisionError if RANK == SIZE - 1 else PerfkitError, match="by zero"):
        adjoint.minimize(fails_on_the_last, 1.0)
    with pytest.raises(ZeroDivisionError if RANK == SIZE - 1 else PerfkitError, match="by zero"):
        adjoint.minimize(lambda x: adjoint.allreduce(fails_on_the_last(x)), 1.0)
    with pytest.raises(PerfkitError if RANK else ValueError, match="Unknown solver"):
        adjoint.minimize(jnp.square, 1.0, method="guess")
    with pytest.raises(PerfkitError, match="a scalar"):
        adjoint.minimize(jnp.square, np.ones(2))


def check_a_failed_solve_keeps_its_message():
    matrix = adjoint.SparseMatrix([0.0], [RANK], [0, 1])
    with pytest.raises(PerfkitError, match=r"^The solve did not converge"):
        adjoint.minimize(lambda b: adjoint.solve(matrix, b)[0], np.ones(1))

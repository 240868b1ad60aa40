"""Least squares for many small sets of columns at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfkit.analysis.models.terms import Floats

Indices = NDArray[np.intp]

_SCATTERS = np.array([1e-7, 1e-4, 1e-3, 3e-3, 0.01, 0.02, 0.04])[:, None, None]
MISFIT_PENALTY = 4


class Solutions(NamedTuple):
    """Each array ends in the axes (set of columns, problem)."""

    coefficients: Floats
    inverse: Floats
    """Of the normal matrix: times the variance of a residual, the coefficients' covariance."""
    squares: Floats
    """The sum of squared residuals; infinite if the columns are not independent."""


def normal_matrix(columns: Floats) -> Floats:
    """From (problem, point, column), with a last column for the right-hand side, which is 1."""
    columns = np.concatenate([columns, np.ones_like(columns[..., :1])], axis=-1)
    return np.ascontiguousarray((columns.mT @ columns).transpose(1, 2, 0))


def solve(normal: Floats, sets: Indices) -> Solutions:
    """Fit each row of `sets`, a choice of columns, by sweeping the normal matrix.

    For matrices this small, that is many times faster than a call to LAPACK for each.
    """
    chosen = np.vstack([sets.T, np.full(len(sets), -1)])
    matrix = normal[chosen[:, None], chosen]
    independent = np.ones(matrix.shape[2:], bool)
    for k in range(sets.shape[1]):
        independent &= matrix[k, k] > 1e-11 * normal[chosen[k], chosen[k]]
        pivot = np.where(independent, matrix[k, k], np.inf)
        row = matrix[k] / pivot
        matrix -= matrix[k][:, None] * row
        matrix[k] = matrix[:, k] = row
        matrix[k, k] = -1 / pivot
    squares = np.where(independent, matrix[-1, -1].clip(min=0), np.inf)
    return Solutions(matrix[-1, :-1], -matrix[:-1, :-1], squares)


def evidence(
    squares: Floats, freedom: int, noise: Floats, rounding: Floats, by_chance: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """The log density of the residuals, and the variance of one, averaged over likely scatters.

    The scatter is at least that of the repeats and of rounding, and more counts against a law: a
    few real points often come within some per cent of one by chance, and then leave it. Round
    numbers that meet a law exactly, with two points to spare, may also be exact. A law that may fit
    `by_chance` gains nothing from coming closer than 1%, unless it is exact to seven digits.
    """
    variances = _SCATTERS**2 + noise**2 + rounding**2
    fitting = np.where((_SCATTERS < 1e-6) & (freedom > 1), _SCATTERS**2 + noise**2, variances)
    logs = squares.clip(max=1e6) * (-0.5 / fitting) - freedom / 2 * np.log(2 * np.pi * fitting)
    logs -= MISFIT_PENALTY / freedom * np.log1p(_SCATTERS / 0.002)
    logs = np.where(~by_chance | (_SCATTERS >= 0.01) | (variances < 1e-12), logs, -np.inf)
    peak = logs.max(axis=0)
    weights = np.exp((logs - peak).clip(min=-50))
    total = weights.sum(axis=0)
    return peak + np.log(total / len(_SCATTERS)), (weights * variances).sum(axis=0) / total

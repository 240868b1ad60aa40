"""How far a prediction may be off, whether it is the law or the trend that holds."""

import math

import numpy as np
from numpy.typing import ArrayLike

from perfkit.analysis.models.laws import Laws
from perfkit.analysis.models.terms import Floats
from perfkit.analysis.models.trend import Trends, spread

DOUBLINGS = (0, 0.5, 1, 2, 3, 4, 6, 10)
"""The distances from the measured range at which a model keeps the width of its interval."""
_NORMAL_95, _LOGISTIC_95 = 1.645, math.log(19)


def half_widths(laws: Laws, trends: Trends, posterior: Floats, width: float) -> Floats:
    """The interval below and above the prediction, in log time, by (side, series, distance).

    `posterior` is the probability that the law holds; above a half, the law predicts.
    """
    batch, doublings, posterior = trends.batch, np.array(DOUBLINGS, float), posterior[:, None]
    trend = trends.log_seconds(doublings)
    predicted = np.where(posterior > 0.5, laws.log_seconds, trend)
    lawful = law_half_width(laws.variance, laws.scatter[:, None], doublings)
    drift = width * trends.error[:, None] * spread(doublings)
    # Time may rise without limit, but seldom falls much faster than ideal scaling has it.
    ideal = np.log(batch.seconds[:, -1:]) - math.log(2) * doublings * ~batch.weak[:, None]
    fall = np.minimum(drift, (trend - ideal).clip(min=0) + drift[:, :1] * (1 + doublings / 4))

    side = np.array([-1, 1])[:, None, None]
    half_width = _quantile(
        [posterior, 1 - posterior],
        [side * (laws.log_seconds - predicted), side * (trend - predicted)],
        [lawful, np.stack([fall, drift])],
    )
    return widened(half_width, batch.emulation_error[:, None])


def law_half_width(variance: Floats, scatter: Floats | float, doublings: Floats) -> Floats:
    """A law may end: even an exact one is trusted to only 1% a doubling, and a rough one less."""
    half_width: Floats = np.hypot(_NORMAL_95 * np.sqrt(variance), (0.01 + 3 * scatter) * doublings)
    return half_width


def widened(half_width: Floats, emulation_error: ArrayLike) -> Floats:
    """With the error of emulation, and wider at each distance than at the one before."""
    half_width = np.hypot(half_width, np.log1p(emulation_error))
    return np.asarray(np.maximum.accumulate(half_width, axis=-1) + 1e-3 * np.array(DOUBLINGS))


def _quantile(weights: list[Floats], centres: list[Floats], widths: list[Floats]) -> Floats:
    """The 95% point of a mixture of logistic distributions, by bisection on its logarithm."""
    logarithm, step = np.full(centres[0].shape, -3.0), 3.0
    for _ in range(12):
        below = sum(
            weight * (1 + np.tanh((np.exp(logarithm) - centre) * _LOGISTIC_95 / (2 * width))) / 2
            for weight, centre, width in zip(weights, centres, widths, strict=True)
        )
        logarithm += np.where(below < 0.95, step, -step)
        step /= 2
    return np.exp(logarithm)

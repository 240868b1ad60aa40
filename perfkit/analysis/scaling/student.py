"""The quantile of Student's t. Importing SciPy's would add a quarter to the time of `show`."""

import math
from functools import cache

import numpy as np


@cache
def t_quantile(freedom: int, confidence: float) -> float:
    """The half-width of a two-sided interval, by Newton's method on the integrated density."""
    if freedom < 1:
        return math.nan
    peak = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2))
    peak /= math.sqrt(math.pi * freedom)
    t, (nodes, weights) = 0.0, np.polynomial.legendre.leggauss(32)
    for _ in range(12):
        at = t * np.append((nodes + 1) / 2, 1)
        density = peak * np.exp(-(freedom + 1) / 2 * np.log1p(at**2 / freedom))
        t += (confidence - t * (density[:-1] @ weights)) / (2 * density[-1])
    return float(t)

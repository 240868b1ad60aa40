"""Laws over ranks and problem size together: sums of terms c · f(p) · g(n)."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from perfkit.analysis.models.curve import Curve
from perfkit.analysis.models.laws import PENALTY
from perfkit.analysis.models.regression import normal_matrix, solve
from perfkit.analysis.models.terms import Floats, Shape, written_sum

_OF_RANKS = sorted(PENALTY, key=lambda shape: shape.power != 0)
_OF_SIZE = {Shape(power): 0 for power in (0, 1, 2, 3)} | {Shape(0, 1): 2, Shape(1, 1): 1}
_OF_SIZE |= {Shape(power): 2 for power in (1 / 2, 2 / 3, 3 / 2)}
_OF_SIZE |= {Shape(power): 3 for power in (1 / 3, 4 / 3, 4)} | {Shape(2, 1): 3, Shape(3, 1): 3}
_MOST_TERMS, _KEPT = 4, 200


@dataclass
class SizeLaw:
    terms: list[tuple[Shape, Shape]]
    coefficients: Floats
    covariance: Floats
    scatter: float
    """The standard deviation of log times about the law."""

    def written(self, size: str) -> str:
        factors = (g.written(size) + f.written("p") for f, g in self.terms)
        return f"T(p, {size}) = {written_sum(zip(self.coefficients, factors, strict=True))}"

    def curve(self, size: float) -> Curve:
        terms: dict[Shape, float] = {}
        for (f, g), coefficient in zip(self.terms, self.coefficients.tolist(), strict=True):
            terms[f] = terms.get(f, 0) + coefficient * max(g.at(size), 0)
        return Curve(terms)

    def variance(self, ranks: Floats, size: float) -> Floats:
        """Of the log of a prediction."""
        values = np.array([f.over(ranks) * g.at(size) for f, g in self.terms])
        gradient = values / (self.coefficients @ values)
        return np.asarray(self.scatter**2 + (gradient * (self.covariance @ gradient)).sum(axis=0))


def fit_size_law(ranks: Floats, sizes: Floats, seconds: Floats) -> SizeLaw:
    """Grow the most promising laws a term at a time, and keep the best of all."""
    of_size = [shape for shape in _OF_SIZE if not shape.logs or sizes.min() > 1]
    terms = list(product(_OF_RANKS, of_size))
    penalty = np.array([2 + PENALTY[f] + _OF_SIZE[g] for f, g in terms])
    columns = np.stack([f.over(ranks) * g.over(sizes) / seconds for f, g in terms], axis=-1)
    normal, count = normal_matrix(columns[None]), len(seconds)

    found, kept = [], np.empty((1, 0), np.intp)
    for length in range(1, min(_MOST_TERMS, count - 2) + 1):
        added = np.tile(np.arange(len(terms)), len(kept))
        sets = np.sort(np.column_stack([kept.repeat(len(terms), 0), added]))
        sets = sets[np.unique(sets @ len(terms) ** np.arange(length)[::-1], return_index=True)[1]]
        coefficients, inverse, squares = (array[..., 0] for array in solve(normal, sets))
        variance = squares / (count - length) + 1e-12
        cost = (count - length) / 2 * np.log(variance) + penalty[sets].sum(axis=1)
        order = np.argsort(np.where((coefficients > 0).all(axis=0), cost, np.inf))
        kept, best = sets[order[:_KEPT]], order[0]
        if (coefficients[:, best] > 0).all():
            chosen, covariance = [terms[k] for k in sets[best]], inverse[..., best] * variance[best]
            law = SizeLaw(chosen, coefficients[:, best], covariance, float(variance[best] ** 0.5))
            found.append((cost[best], law))
    return min(found, key=lambda pair: pair[0])[1]

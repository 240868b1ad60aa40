"""Finds the law that best explains each series, and how sure its predictions are."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from perfkit.analysis.models.curve import Curve
from perfkit.analysis.models.points import SeriesBatch
from perfkit.analysis.models.regression import Indices, evidence, normal_matrix, solve
from perfkit.analysis.models.terms import CONSTANT, LINEAR, LOG, SHARED, Floats, Shape

PENALTY = {CONSTANT: 0, SHARED: 0, LOG: 1, LINEAR: 1, Shape(1, 1): 2}
"""Each term, with minus the log of how likely a program is to have it."""
PENALTY |= {Shape(1 / 2): 2, Shape(-1 / 2): 2, Shape(1 / 3): 3, Shape(-2 / 3): 3}
PENALTY |= {Shape(-1, 1): 3, Shape(0, 2): 4, Shape(2): 4}
SHAPES = list(PENALTY)
TERM_PENALTY = 1
ENOUGH_POINTS = 5
"""With fewer, one of the many laws often fits closely by chance."""
AGREEMENT = 0.1
"""Laws say the same if their log times differ by about this, at four times the largest count."""

_FREE_POWER, _RATE, _RATE_SHARED = range(len(SHAPES), len(SHAPES) + 3)  # the further columns
_FALLING = [column for column, shape in enumerate(SHAPES) if shape.power < 0]
_MOST_TERMS, _KEPT = 3, 8


@dataclass
class Laws:
    """The best law of each series of a batch."""

    evidence: Floats
    """The log probability density of the times, given that some law holds."""
    agreement: Floats
    """The probability, given that, of the laws that say the same as the best."""
    variance: Floats
    """Of its predictions, by series and distance: from scatter, coefficients and other laws."""
    scatter: Floats
    """The standard deviation of log times about the law."""
    columns: Indices
    coefficients: Floats
    power: Floats

    def curve(self, row: int) -> Curve:
        shapes = [*SHAPES, Shape(float(self.power[row])), CONSTANT, SHARED]
        pairs = zip(self.columns[row].tolist(), self.coefficients[row].tolist(), strict=True)
        terms = {shapes[column]: value for column, value in pairs if column >= 0}
        return Curve(terms, bool(self.columns[row, 0] == _RATE))


def fit_laws(batch: SeriesBatch, doublings: Floats) -> Laws:
    """Weigh every law, and predict at `doublings` past each series' last point."""
    x, y = np.log(batch.ranks), np.log(batch.seconds)
    centred = x - x.mean(axis=1, keepdims=True)
    power = ((centred * y).sum(axis=1) / (centred**2).sum(axis=1)).clip(-6, 6).round(4)

    # Rows are divided by the time, so that errors are relative and the right-hand side is 1.
    columns = _columns(batch.ranks, power)
    columns[..., :_RATE] /= batch.seconds[..., None]
    columns[..., _RATE:] *= batch.seconds[..., None]
    normal = normal_matrix(columns)

    found = []
    for sets, penalty in _candidates():
        freedom = x.shape[1] - sets.shape[1] - (_FREE_POWER in sets)
        if freedom >= 1:
            coefficients, inverse, squares = solve(normal, sets)
            is_amdahl = (sets < 2).all(axis=1, keepdims=True)
            by_chance = (freedom == 1) | (~is_amdahl & (x.shape[1] < ENOUGH_POINTS))
            score, variance = evidence(squares, freedom, batch.noise, batch.rounding, by_chance)
            allowed = (coefficients > 0).all(axis=0) & ((sets[:, :1] != _RATE) | batch.weak)
            odd = np.isin(sets, _FALLING).any(axis=1)[:, None] & batch.weak
            score = np.where(allowed, score - penalty[:, None] - 3 * odd, -np.inf)
            found.append((sets, coefficients, inverse * variance, variance, score))
    ahead = _columns(batch.ranks[:, -1:] * 2 ** np.append(doublings, 2), power)
    return _best(found, ahead, power)


def _columns(ranks: Floats, power: Floats) -> Floats:
    own = [ranks ** power[:, None], np.ones_like(ranks), 1 / ranks]
    return np.stack([*(shape.over(ranks) for shape in SHAPES), *own], axis=-1)


@cache
def _candidates() -> list[tuple[Indices, Floats]]:
    """Sets of columns with their penalties, in groups that have equally many parameters."""
    laws = {
        tuple(sorted(map(SHAPES.index, terms))): sum(PENALTY[t] + TERM_PENALTY for t in terms)
        for base in [(), (CONSTANT,), (SHARED,), (CONSTANT, SHARED)]
        for terms in ({*base, shape} for shape in SHAPES)
    }
    laws[_RATE, _RATE_SHARED] = 2 + 2 * TERM_PENALTY
    sizes = [[law for law in laws if len(law) == n + 1] for n in range(_MOST_TERMS)]
    groups = [(np.array(same), np.array([laws[law] for law in same], float)) for same in sizes]
    return [*groups, (np.array([[_FREE_POWER]]), np.array([2.0 + 2 * TERM_PENALTY]))]


def _best(
    found: list[tuple[Indices, Floats, Floats, Floats, Floats]], ahead: Floats, power: Floats
) -> Laws:
    """The last of `ahead` is where laws are asked to agree."""
    scores = np.concatenate([group[-1] for group in found])
    series = np.arange(scores.shape[1])
    top = np.argsort(-scores, axis=0)[:_KEPT]
    weights = np.exp(scores[top, series] - scores.max(axis=0))
    support = scores.max(axis=0) + np.log(weights.sum(axis=0))
    weights /= weights.sum(axis=0)

    columns = np.full((*top.shape, _MOST_TERMS), -1)
    coefficients, scatter = np.zeros(columns.shape), np.zeros(top.shape)
    covariance = np.zeros((*columns.shape, _MOST_TERMS))
    first = 0
    for sets, values, covariances, variance, _ in found:
        here = (first <= top) & (top < first + len(sets))
        law, row, terms = top[here] - first, here.nonzero()[1], sets.shape[1]
        columns[here, :terms], coefficients[here, :terms] = sets[law], values[:, law, row].T
        covariance[here, :terms, :terms] = covariances[..., law, row].transpose(2, 0, 1)
        scatter[here] = variance[law, row]
        first += len(sets)

    values = ahead[series[:, None], :, columns]  # (law, series, term, distance)
    total = (values * coefficients[..., None]).sum(axis=2).clip(min=1e-100)
    predicted = np.log(total) * np.where(columns[..., :1] == _RATE, -1, 1)
    gradient, apart = values / total[:, :, None], predicted - predicted[0]
    variance = scatter[..., None] + (gradient * (covariance @ gradient)).sum(axis=2) + apart**2
    variance = (weights[..., None] * variance).sum(axis=0)[:, :-1]
    agreement = (weights * np.exp(-((apart[..., -1] / AGREEMENT) ** 2) / 2)).sum(axis=0)
    return Laws(support, agreement, variance, scatter[0] ** 0.5, columns[0], coefficients[0], power)

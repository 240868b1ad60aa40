"""Finds the law that best explains each series, and how sure its predictions are."""

from dataclasses import dataclass
from functools import cache
from math import log

import numpy as np

from perfkit.analysis.models.curve import Curve, Step
from perfkit.analysis.models.points import SeriesBatch
from perfkit.analysis.models.regression import Indices, evidence, normal_matrix, solve
from perfkit.analysis.models.terms import CONSTANT, LINEAR, LOG, SHARED, Floats, Shape

# Each term with its penalty: minus the log of how likely a program is to have it.
_POWERS = {0: 0, 1: 1, -1: 0, 1 / 2: 2, -1 / 2: 2, 1 / 3: 3, -2 / 3: 3, -1 / 3: 3, 2: 3}
_POWERS |= dict.fromkeys([1 / 4, 2 / 3, 3 / 4, 3 / 2, 3, -3 / 2, -2], 4)
PENALTY = {
    Shape(power, logs): penalty + [0, 1 if power in (0, 1) else 2, 4][logs]
    for power, penalty in _POWERS.items()
    for logs in range(3)
    if logs == 0 or (abs(power) in (0, 1 / 2, 1, 2) and power >= -1)
}
SHAPES = list(PENALTY)

# Columns after those of SHAPES. A step is either at the first node boundary or where it shows.
_FREE_POWER, _RATE, _RATE_SHARED, *_STEPS = range(len(SHAPES), len(SHAPES) + 7)
_ADDED, _FACTORS = _STEPS[:2], _STEPS[2:]
_FALLING = [column for column, shape in enumerate(SHAPES) if shape.power < 0]
_MOST_TERMS = 4
_TERM_PENALTY = 0.5


@dataclass
class Laws:
    """The best law of each series of a batch."""

    evidence: Floats
    """The log probability density of the times, given that some law holds."""
    log_seconds: Floats
    """The best law's predictions, by series and distance."""
    variance: Floats
    """Their variance: from scatter, uncertain coefficients, and laws that fit nearly as well."""
    scatter: Floats
    """The standard deviation of log times about the law."""
    columns: Indices
    coefficients: Floats
    power: Floats
    steps: Floats

    def curve(self, row: int) -> Curve:
        terms, step, reciprocal = {}, None, False
        for column, value in zip(self.columns[row], self.coefficients[row].tolist(), strict=True):
            if column in _STEPS:
                after = int(self.steps[row, _STEPS.index(column) % 2])
                step = (
                    Step(after, added=value) if column in _ADDED else Step(after, 1 / (1 - value))
                )
            elif column >= 0:
                own = [Shape(float(self.power[row])), CONSTANT, SHARED]
                terms[[*SHAPES, *own][column]] = value
                reciprocal = column >= _RATE
        return Curve(terms, step, bool(reciprocal))


def fit_laws(batch: SeriesBatch, doublings: Floats, misfit_penalty: float) -> Laws:
    """Weigh every law, and predict at `doublings` past each series' last point."""
    x, y = np.log(batch.ranks), np.log(batch.seconds)
    centred = x - x.mean(axis=1, keepdims=True)
    power = ((centred * y).sum(axis=1) / (centred**2).sum(axis=1)).clip(-6, 6).round(4)
    steps = _steps(batch)
    ahead = batch.ranks[:, -1:] * 2**doublings

    # Rows are divided by the time, so that errors are relative and the right-hand side is 1.
    columns = _columns(batch.ranks, power, steps)
    columns[..., :_RATE] /= batch.seconds[..., None]
    columns[..., _ADDED] /= batch.seconds[..., None]
    columns[..., [_RATE, _RATE_SHARED]] *= batch.seconds[..., None]
    normal = normal_matrix(columns)

    found = []
    for sets, penalty in _candidates():
        terms = sets.shape[1]
        freedom = x.shape[1] - terms - (_FREE_POWER in sets)
        if freedom >= 1:
            coefficients, inverse, squares = solve(normal, sets)
            score, variance = evidence(squares, freedom, batch.noise, misfit_penalty)
            score += _plausibility(batch, sets, coefficients, steps) - penalty[:, None]
            found.append((sets, coefficients, inverse * variance, variance, score))
    return _best(found, _columns(ahead, power, steps), power, steps)


def _columns(ranks: Floats, power: Floats, steps: Floats) -> Floats:
    beyond = [ranks > steps[:, [k]] for k in (0, 1)]
    own = [ranks ** power[:, None], np.ones_like(ranks), 1 / ranks, *beyond, *beyond]
    return np.stack([*(shape.over(ranks) for shape in SHAPES), *own], axis=-1)


def _steps(batch: SeriesBatch) -> Floats:
    """The rank counts after which time may jump: the last on one node, and at the oddest slope."""
    gaps = np.diff(np.log(batch.ranks))
    slopes = np.diff(np.log(batch.seconds)) / gaps
    padded = np.pad(slopes, ((0, 0), (1, 1)), mode="reflect")
    odd = np.abs(slopes - np.median([padded[:, :-2], slopes, padded[:, 2:]], axis=0)) * gaps
    inner = odd[:, 1:-1]  # a lone point at either end may be an outlier
    seen = (
        batch.ranks[np.arange(len(odd)), inner.argmax(axis=1) + 1] if inner.size else 0 * odd[:, 0]
    )
    return np.column_stack([(batch.ranks * batch.one_node).max(axis=1), seen])


@cache
def _candidates() -> list[tuple[Indices, Floats]]:
    """Sets of columns with their penalties, in groups that have equally many parameters."""
    laws: dict[tuple[int, ...], float] = {}
    seen = set()

    def add(*shapes: Shape, step: tuple[int, ...] = (), penalty: float = 0) -> None:
        unique = dict.fromkeys(shapes)
        law = (*map(SHAPES.index, unique), *step)
        if frozenset(law) not in seen:
            seen.add(frozenset(law))
            laws[law] = penalty + sum(PENALTY[s] for s in unique) + _TERM_PENALTY * len(law)

    bases = [(CONSTANT,), (SHARED,), (CONSTANT, SHARED)]
    for shape in SHAPES:
        for base in [(), *bases]:
            add(*base, shape)
    add(SHARED, LOG, LINEAR)
    add(CONSTANT, LOG, LINEAR)
    add(CONSTANT, SHARED, LOG, LINEAR)
    for base in [*bases, (CONSTANT, LOG), (CONSTANT, LINEAR), (CONSTANT, SHARED, LOG)]:
        for column in _STEPS:
            add(*base, step=(column,), penalty=3 * (_STEPS.index(column) % 2))
    laws[_RATE, _RATE_SHARED] = 3

    sizes = [[law for law in laws if len(law) == n + 1] for n in range(_MOST_TERMS)]
    groups = [(np.array(same), np.array([laws[law] for law in same])) for same in sizes]
    return [*groups, (np.array([[_FREE_POWER]]), np.array([2.0]))]


def _plausibility(batch: SeriesBatch, sets: Indices, coefficients: Floats, steps: Floats) -> Floats:
    """Rules out negative terms, and penalises those that fall with the ranks in a weak series."""
    last = sets[:, -1:]
    scaled = np.isin(last, _FACTORS)
    allowed = (coefficients[:-1] > 0).all(axis=0)
    allowed &= np.where(scaled, coefficients[-1] < 0.9, coefficients[-1] > 0)
    allowed &= (last != _RATE_SHARED) | batch.weak
    # A factor's column shrinks the residuals after its step, which is no merit of the law.
    beyond = (batch.ranks[..., None] > steps[:, None]).sum(axis=1)
    count = np.where(last == _FACTORS[0], beyond[:, 0], beyond[:, 1])
    shrinking = count * np.log(np.where(scaled & allowed, 1 - coefficients[-1], 1))
    odd = np.isin(sets, _FALLING).any(axis=1)[:, None] & batch.weak
    return np.where(allowed, shrinking - 3 * odd, -np.inf)


def _best(
    found: list[tuple[Indices, Floats, Floats, Floats, Floats]],
    ahead: Floats,
    power: Floats,
    steps: Floats,
) -> Laws:
    scores = np.concatenate([group[-1] for group in found])
    series = np.arange(scores.shape[1])
    top = np.argsort(-scores, axis=0)[:6]
    weights = np.exp(scores[top, series] - scores.max(axis=0))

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
    factor = np.isin(columns, _FACTORS)[..., None]
    total = (values * coefficients[..., None] * ~factor).sum(axis=2).clip(min=1e-300)
    kept = (1 - (values * coefficients[..., None] * factor).sum(axis=2)).clip(min=0.1)
    predicted = np.log(total / kept) * np.where(columns[..., :1] == _RATE, -1, 1)
    gradient = values / np.where(factor, kept[:, :, None], total[:, :, None].clip(min=1e-100))
    variance = scatter[..., None] + (gradient * (covariance @ gradient)).sum(axis=2)
    variance += (predicted - predicted[0]) ** 2
    variance = (weights[..., None] * variance).sum(axis=0) / weights.sum(axis=0)[:, None]
    support = scores.max(axis=0) + np.log(weights.sum(axis=0)) - log(4)
    return Laws(
        support,
        predicted[0],
        variance,
        np.sqrt(scatter[0]),
        columns[0],
        coefficients[0],
        power,
        steps,
    )

"""A fitted model of one series, and the fitting of many."""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perfkit.analysis.models.curve import Curve
from perfkit.analysis.models.laws import fit_laws
from perfkit.analysis.models.points import Batch, batches
from perfkit.analysis.models.trend import fit_trends, spread
from perfkit.analysis.models.tuning import TUNING, Tuning

FEWEST_POINTS = 3
EMULATION_ERROR = 0.1
"""How far an emulated time may be from a real one. It widens the intervals that rest on one."""
NORMAL_95 = 1.645
_DOUBLINGS = (0, 0.5, 1, 2, 3, 4, 6, 10)
"""The distances from the measured range at which a model keeps the width of its interval."""


class Prediction(NamedTuple):
    """A time with its 90% interval."""

    seconds: float
    low: float
    high: float


@dataclass(frozen=True)
class Model:
    curve: Curve
    is_law: bool
    """A law holds at every rank count. A trend holds from the last point on."""
    weak: bool
    emulated: bool
    ranks: list[float]
    seconds: list[float]
    below: list[float]
    above: list[float]
    """The interval's reach in log time, at each of `_DOUBLINGS`."""

    @property
    def formula(self) -> str:
        return str(self.curve) + ("" if self.is_law else f" for p ≥ {self.ranks[-1]:.0f}")

    @property
    def name(self) -> str:
        return self.curve.name if self.is_law else "a trend"

    def at(self, ranks: float) -> float:
        if ranks >= self.ranks[-1] or (self.is_law and self.curve.at(ranks) > 0):
            return self.curve.at(ranks)
        logs = [[math.log(value) for value in values] for values in (self.ranks, self.seconds)]
        return math.exp(_on_line(math.log(ranks), *logs))

    def predict(self, ranks: float) -> Prediction:
        seconds = self.at(ranks)
        distance = math.log2(max(ranks / self.ranks[-1], self.ranks[0] / ranks, 1))
        below, above = (_on_line(distance, _DOUBLINGS, side) for side in (self.below, self.above))
        return Prediction(seconds, seconds * math.exp(-below), seconds * math.exp(above))


def _on_line(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    """Interpolate, and outside `xs` go straight on."""
    k = bisect(xs, x, 1, len(xs) - 1)
    return ys[k - 1] + (ys[k] - ys[k - 1]) * (x - xs[k - 1]) / (xs[k] - xs[k - 1])


def fit_models(points: pd.DataFrame, tuning: Tuning = TUNING) -> dict[Any, Model]:
    """A model for each series of `points_to_fit` that has enough points, in their order."""
    models: dict[Any, Model] = {}
    for names, batch in batches(points, FEWEST_POINTS):
        models.update(zip(names, _fit_batch(batch, tuning), strict=True))
    return {name: models[name] for name in points["series"].unique().tolist() if name in models}


def _fit_batch(batch: Batch, tuning: Tuning) -> Iterator[Model]:
    doublings = np.array(_DOUBLINGS, float)
    laws, trends = fit_laws(batch, doublings), fit_trends(batch, tuning)
    odds = (laws.evidence - trends.evidence).clip(-30, 30)[:, None]
    is_law, doubt = odds > 0, 1 / (1 + np.exp(odds))

    drift = tuning.width * trends.error[:, None] * spread(doublings)
    lawful = NORMAL_95 * np.sqrt(laws.variance + (0.005 * doublings) ** 2)
    reach = np.where(is_law, np.sqrt((1 - doubt) * lawful**2 + 2 * doubt * drift**2), drift)
    reach = np.hypot(reach, math.log1p(EMULATION_ERROR) * batch.emulated.any(axis=1)[:, None])
    reach = np.maximum.accumulate(reach, axis=1).clip(max=20).tolist()

    rows = zip(trends.curves(), batch.ranks.tolist(), batch.seconds.tolist(), strict=True)
    lawful_rows, weak = is_law[:, 0].tolist(), batch.weak.tolist()
    emulated = batch.emulated.any(axis=1).tolist()
    for row, (trend, ranks, seconds) in enumerate(rows):
        curve = laws.curve(row) if lawful_rows[row] else trend
        yield Model(
            curve,
            lawful_rows[row],
            weak[row],
            emulated[row],
            ranks,
            seconds,
            reach[row],
            reach[row],
        )

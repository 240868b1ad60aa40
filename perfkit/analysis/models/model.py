"""A fitted model of one series, and the fitting of many."""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perfkit.analysis.models.curve import Curve
from perfkit.analysis.models.intervals import DOUBLINGS, half_widths
from perfkit.analysis.models.laws import fit_laws
from perfkit.analysis.models.points import SeriesBatch, batches
from perfkit.analysis.models.trend import fit_trends
from perfkit.analysis.models.tuning import TUNING, Tuning

FEWEST_POINTS = 3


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
    """The interval's half-width in log time, at each of `DOUBLINGS`."""
    over_size: str | None = None
    """The formula over ranks and problem size, of which `curve` is the case of one size."""

    @property
    def formula(self) -> str:
        if self.over_size:
            return self.over_size
        return str(self.curve) + ("" if self.is_law else f" for p ≥ {self.ranks[-1]:.0f}")

    def at(self, ranks: float) -> float:
        if ranks >= self.ranks[-1]:
            return self.curve.at(ranks)
        if self.is_law and (seconds := self.curve.at(ranks)) > 0:
            return seconds
        k = bisect(self.ranks, ranks, 1, len(self.ranks) - 1)
        logs = [list(map(math.log, values[k - 1 : k + 1])) for values in (self.ranks, self.seconds)]
        height = _on_line(math.log(ranks), *logs)
        if ranks < self.ranks[0]:  # two close points can have any slope
            most = 2 * math.log(self.ranks[0] / ranks)
            height = max(logs[1][0] - most, min(height, logs[1][0] + most))
        return math.exp(height)

    @property
    def next_counts(self) -> list[int]:
        """What to predict if nothing is asked for."""
        return [int(self.ranks[-1]) * factor for factor in (2, 4)]

    def predict(self, ranks: float) -> Prediction:
        seconds = self.at(ranks)
        distance = math.log2(max(ranks / self.ranks[-1], self.ranks[0] / ranks, 1))
        below = _on_line(distance, DOUBLINGS, self.below)
        above = _on_line(distance, DOUBLINGS, self.above)
        return Prediction(seconds, seconds * math.exp(-below), seconds * math.exp(above))


def classic_law(model: Model) -> tuple[float, float] | None:
    """The serial fraction and largest relative error of Amdahl's law, or if weak Gustafson's.

    None where the law would need a negative term.
    """
    ranks, seconds = np.array(model.ranks), np.array(model.seconds)
    amounts = 1 / seconds if model.weak else seconds
    columns = np.column_stack([1 / amounts, 1 / (ranks * amounts)])
    both = np.linalg.lstsq(columns, np.ones(len(ranks)))[0]
    if both.min() < 0:
        return None
    error = np.abs((columns @ both) ** (-1 if model.weak else 1) - 1).max()
    return both[int(model.weak)] / both.sum(), error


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


def _fit_batch(batch: SeriesBatch, tuning: Tuning) -> Iterator[Model]:
    laws, trends = (
        fit_laws(batch, np.array(DOUBLINGS, float), tuning.misfit_penalty),
        fit_trends(batch, tuning),
    )
    posterior = (1 + np.tanh((laws.evidence - trends.evidence) / 2)) / 2
    below, above = half_widths(laws, trends, posterior, tuning.width)
    emulated = batch.emulation_error > 0
    fields = (posterior > 0.5, batch.weak, emulated, batch.ranks, batch.seconds, below, above)
    for row, (is_law, *rest) in enumerate(zip(*(field.tolist() for field in fields), strict=True)):
        yield Model(laws.curve(row) if is_law else trends.curve(row), is_law, *rest)

"""A fitted model of one series, and the fitting of many. docs/prediction.md has the method."""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perfkit.analysis.models.curve import Curve
from perfkit.analysis.models.intervals import DOUBLINGS, half_widths
from perfkit.analysis.models.laws import fit_laws
from perfkit.analysis.models.points import SeriesBatch, batches
from perfkit.analysis.models.terms import Shape
from perfkit.analysis.models.trend import fit_trends
from perfkit.analysis.models.tuning import TUNING, Tuning

FEWEST_POINTS = 3
POSSIBLE, SURE = 0.5, 0.9
"""As a law's probability goes from the one to the other, its weight goes from 0 to 1."""


class Prediction(NamedTuple):
    """A time with its 90% interval."""

    seconds: float
    low: float
    high: float


@dataclass(frozen=True)
class Model:
    """Past the last point, a weighted geometric mean of a law and a trend."""

    law: Curve | None
    weight: float
    """Of the law."""
    slope: float
    """Of the trend, in log time against log ranks."""
    slope_before: float
    """Below the first point."""
    weak: bool
    ranks: list[float]
    seconds: list[float]
    below: list[float]
    above: list[float]
    """The interval's half-width in log time, at each of `DOUBLINGS`."""
    emulation_below: list[float]
    emulation_above: list[float]
    """What emulation adds to that at each point; 0 at a measured one."""
    over_size: str | None = None
    """The formula over ranks and problem size, of which `law` is the case of one size."""

    @property
    def is_law(self) -> bool:
        return self.weight == 1

    @property
    def emulated(self) -> bool:
        return any(self.emulation_below)

    @cached_property
    def join(self) -> int:
        """The first point from which all have one origin. A law is fitted to those alone."""
        last = bool(self.emulation_below[-1])
        others = (k + 1 for k, error in enumerate(self.emulation_below) if bool(error) != last)
        return 0 if self.over_size else max(others, default=0)

    @property
    def curve(self) -> Curve:
        """The law if it holds, and else the trend."""
        if self.law and self.is_law:
            return self.law
        return Curve({Shape(self.slope): self.seconds[-1] / self.ranks[-1] ** self.slope})

    @property
    def formula(self) -> str:
        if self.over_size:
            return self.over_size
        if self.is_law:
            return f"T(p) = {self.law}" + f" for p ≥ {self.ranks[self.join]:.0f}" * bool(self.join)
        mean = f"({self.law})^{self.weight:g}·({self.curve})^{1 - self.weight:g}"
        return f"T(p) = {mean if self.weight else self.curve} for p ≥ {self.ranks[-1]:.0f}"

    def at(self, ranks: float) -> float:
        (first, *_, last), law = self.ranks, self.law.at(ranks) if self.law else 0
        if self.is_law and law > 0 and (not self.join or ranks >= self.ranks[self.join]):
            return law
        if ranks >= last:
            trend = self.seconds[-1] * math.pow(ranks / last, self.slope)
            return math.pow(law, self.weight) * math.pow(trend, 1 - self.weight)
        if ranks < first:
            return self.seconds[0] * math.pow(ranks / first, self.slope_before)
        return math.exp(self._between(ranks, list(map(math.log, self.seconds))))

    @property
    def next_counts(self) -> list[int]:
        """What to predict if nothing is asked for."""
        return [int(self.ranks[-1]) * factor for factor in (2, 4)]

    def predict(self, ranks: float) -> Prediction:
        seconds = self.at(ranks)
        distance = math.log2(max(ranks / self.ranks[-1], self.ranks[0] / ranks, 1))
        below, above = self.half_widths(distance)
        if ranks < self.ranks[0]:  # where the surprise is a time that is shorter as often as longer
            below = above
        below, above = map(math.hypot, (below, above), self.emulation_errors(ranks))
        return Prediction(seconds, seconds * math.exp(-below), seconds * math.exp(above))

    def half_widths(self, doublings: float) -> tuple[float, float]:
        return _on_line(doublings, DOUBLINGS, self.below), _on_line(
            doublings, DOUBLINGS, self.above
        )

    def emulation_errors(self, ranks: float) -> tuple[float, float]:
        """In log time, below and above."""
        if not self.emulated:
            return 0, 0
        ranks = min(max(ranks, self.ranks[0]), self.ranks[-1])
        return self._between(ranks, self.emulation_below), self._between(
            ranks, self.emulation_above
        )

    def _between(self, ranks: float, values: Sequence[float]) -> float:
        return _on_line(math.log(ranks), list(map(math.log, self.ranks)), values)


def classic_law(model: Model) -> tuple[float, float] | None:
    """The serial fraction and largest relative error of Amdahl's law, or if weak Gustafson's.

    None where the law would need a negative term.
    """
    ranks, seconds = np.array(model.ranks[model.join :]), np.array(model.seconds[model.join :])
    if len(ranks) < FEWEST_POINTS:
        return None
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
    """A model for each series of `points_to_fit` that has enough points, in their order.

    Where enough emulated points follow the measured ones, they are fitted by themselves.
    """
    series, names = pd.factorize(points["series"])
    emulated, ends = (points["below"] > 0).to_numpy(), np.cumsum(np.bincount(series))
    turns = np.cumsum(np.diff(2 * series + emulated, prepend=-1) != 0)
    after_join = turns == turns[ends - 1][series]
    enough = np.bincount(series, after_join) >= FEWEST_POINTS
    fitted: dict[Any, tuple[Any, ...]] = {}
    for chosen, batch in batches(points[after_join | ~enough[series]], FEWEST_POINTS):
        fitted.update(zip(chosen, _fit_batch(batch, tuning), strict=True))

    models = {}
    columns = [
        points[name].to_numpy(float).tolist() for name in ("ranks", "seconds", "below", "above")
    ]
    for name, (start, end) in zip(names.tolist(), pairwise([0, *ends.tolist()]), strict=True):
        if name in fitted:
            *how, below, above = fitted[name]
            ranks, seconds, *errors = (column[start:end] for column in columns)
            models[name] = Model(*how, ranks, seconds, below, above, *errors)  # type: ignore[call-arg]
    return models


def _fit_batch(batch: SeriesBatch, tuning: Tuning) -> Iterator[tuple[Any, ...]]:
    laws, trends = fit_laws(batch, np.array(DOUBLINGS, float)), fit_trends(batch, tuning)
    some_law = (1 + np.tanh((laws.evidence - trends.evidence - tuning.law_penalty) / 2)) / 2
    probability = some_law * laws.agreement * (np.ptp(batch.emulated, axis=1) == 0)
    weight = ((probability - POSSIBLE) / (SURE - POSSIBLE)).clip(0, 1).round(2)
    below, above = half_widths(batch, laws, trends, weight, tuning)
    fields = weight, trends.slope, trends.slope_before, batch.weak, below, above
    for row, own in enumerate(zip(*(field.tolist() for field in fields), strict=True)):
        yield laws.curve(row) if own[0] else None, *own

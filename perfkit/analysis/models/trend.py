"""The fallback for times that follow no law: continue their latest slope, damped."""

from dataclasses import dataclass

import numpy as np

from perfkit.analysis.models.curve import Curve
from perfkit.analysis.models.points import Batch
from perfkit.analysis.models.terms import CONSTANT, Floats, Shape
from perfkit.analysis.models.tuning import Tuning

STRONG_ERROR, WEAK_ERROR = 0.18, 0.08
"""A trend's typical error in log time over one doubling, before its series has shown its own."""


@dataclass
class Trends:
    """T(p) = T(last) · (1 - share + share · (p/last)^power), for each series of a batch."""

    batch: Batch
    share: Floats
    power: Floats
    error: Floats
    """The typical error over one doubling, from how the trend did on the series' earlier points."""
    evidence: Floats
    """The log probability density that it gave those points."""

    def curves(self) -> list[Curve]:
        last, seconds = self.batch.ranks[:, -1], self.batch.seconds[:, -1]
        flat, moving = seconds * (1 - self.share), seconds * self.share / last**self.power
        return [
            Curve(({CONSTANT: a} if a else {}) | {Shape(power): b} if power else {CONSTANT: a + b})
            for a, b, power in zip(flat.tolist(), moving.tolist(), self.power.tolist(), strict=True)
        ]

    def log_seconds(self, doublings: Floats) -> Floats:
        change = _change(self.share[:, None], self.power[:, None], doublings)
        return np.log(self.batch.seconds[:, -1:]) + change


def fit_trends(batch: Batch, tuning: Tuning) -> Trends:
    x, y, weak = np.log2(batch.ranks), np.log2(batch.seconds), batch.weak[:, None]
    latest, earlier = _slope(x, y, 1), _slope(x, y, 2)
    slope = latest + tuning.memory * (earlier - latest)
    slope = np.where(weak, tuning.damping * earlier, slope).clip(-1, 3)
    power = np.where(slope < 0, np.minimum(slope, tuning.steepest), slope).round(3)
    share = np.divide(slope, power, out=np.ones_like(slope), where=power < 0).clip(max=1)

    # Each point from the third on, as the points before it would have predicted it.
    gaps = np.diff(x)[:, 1:]
    misses = np.diff(y)[:, 1:] * np.log(2) - _change(share[:, :-1], power[:, :-1], gaps)
    misses = np.abs(misses) / spread(gaps)
    usual = np.where(weak, WEAK_ERROR, STRONG_ERROR)
    recent = 0.5 ** (x[:, -1:] - x[:, 2:]) * gaps.clip(max=1)
    error = (2 * usual[:, 0] + (recent * misses).sum(axis=1)) / (2 + recent.sum(axis=1))
    evidence = -(misses / usual + np.log(2 * usual * spread(gaps))).sum(axis=1)
    return Trends(batch, share[:, -1], power[:, -1], error, evidence)


def spread(doublings: Floats) -> Floats:
    """How a trend's error grows with distance, as a multiple of that at one doubling."""
    return np.sqrt(0.2 + 0.8 * doublings**2)


def _change(share: Floats, power: Floats, doublings: Floats) -> Floats:
    return np.log(1 - share + share * 2 ** (power * doublings))


def _slope(x: Floats, y: Floats, span: float) -> Floats:
    """At each point but the first, the slope over the `span` of x before it."""
    start = np.maximum(x[:, 1:] - span, x[:, :1])
    apart = (x.max() + 1) * np.arange(len(x))[:, None]  # lays the rows end to end
    before = np.interp(start + apart, (x + apart).ravel(), y.ravel())
    slope: Floats = (y[:, 1:] - before) / (x[:, 1:] - start)
    return slope

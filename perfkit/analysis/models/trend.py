"""The fallback for times that follow no law: go on from the last point with their latest slope."""

from dataclasses import dataclass

import numpy as np

from perfkit.analysis.models.curve import Curve
from perfkit.analysis.models.points import SeriesBatch
from perfkit.analysis.models.terms import CONSTANT, SHARED, Floats, Shape
from perfkit.analysis.models.tuning import Tuning

STRONG_ERROR, WEAK_ERROR = 0.18, 0.07
"""A trend's typical error in log time over one doubling, before its series has shown its own."""


@dataclass
class Trends:
    """A falling time goes on as Amdahl's law with that slope, and a rising one as a power of p."""

    batch: SeriesBatch
    slope: Floats
    error: Floats
    """The typical error over one doubling, from how the trend did on the series' earlier points."""
    evidence: Floats
    """The log probability density that it gave those points."""

    def curve(self, row: int) -> Curve:
        last, seconds = self.batch.ranks.item(row, -1), self.batch.seconds.item(row, -1)
        slope = self.slope.item(row)
        if slope >= 0:
            return Curve({Shape(slope): seconds / last**slope})
        terms = {CONSTANT: seconds * (1 + slope), SHARED: -slope * seconds * last}
        return Curve({shape: value for shape, value in terms.items() if value})

    def log_seconds(self, doublings: Floats) -> Floats:
        return np.log(self.batch.seconds[:, -1:]) + _change(self.slope[:, None], doublings)


def fit_trends(batch: SeriesBatch, tuning: Tuning) -> Trends:
    x, y, weak = np.log2(batch.ranks), np.log2(batch.seconds), batch.weak[:, None]
    slopes = first, middle, last = _recent_slopes(x, y)
    # One odd slope is more often a bump than a turn. A curvature that shows twice tends to go on.
    curvature = np.minimum(last - middle, middle - first).clip(min=0)
    curvature[:, 1] /= 2  # three points can show it only once
    strong = np.where(
        last > 0, last + curvature / 2, np.median(slopes, axis=0) + tuning.curvature * curvature
    )
    usual = np.clip(tuning.growth, slopes.min(axis=0), slopes.max(axis=0))
    slope = np.where(weak, usual + curvature, strong).clip(-1, 3).round(3)

    # Each point from the third on, as the points before it would have predicted it.
    gaps = np.diff(x)[:, 1:]
    misses = np.abs(np.diff(y)[:, 1:] * np.log(2) - _change(slope[:, :-1], gaps)) / spread(gaps)
    typical = np.hypot(np.where(weak, WEAK_ERROR, STRONG_ERROR), 1.5 * batch.noise[:, None])
    recent = 0.5 ** (x[:, -1:] - x[:, 2:]) * gaps.clip(max=1)
    error = (4 * typical[:, 0] + (recent * misses).sum(axis=1)) / (4 + recent.sum(axis=1))
    evidence = -(misses / typical + np.log(2 * typical * spread(gaps))).sum(axis=1)
    return Trends(batch, slope[:, -1], error, evidence)


def spread(doublings: Floats) -> Floats:
    """How a trend's error grows with distance, as a multiple of that at one doubling."""
    return np.sqrt(0.1 + 0.9 * doublings**2)


def _change(slope: Floats, doublings: Floats) -> Floats:
    falling = np.log1p(np.minimum(slope, 0) * (1 - 0.5**doublings))
    return np.where(slope < 0, falling, slope * doublings * np.log(2))


def _recent_slopes(x: Floats, y: Floats) -> Floats:
    """At each point but the first, the slopes over the three doublings up to it, oldest first.

    Where the points span less than that, thirds of their span serve.
    """
    span = np.minimum((x[:, 1:] - x[:, :1]) / 3, 1)
    edges = x[:, 1:] - span * np.arange(3, -1, -1)[:, None, None]
    apart = (x.max() + 1) * np.arange(len(x))[:, None]  # lays the rows end to end
    heights = np.interp(edges + apart, (x + apart).ravel(), y.ravel())
    slopes: Floats = np.diff(heights, axis=0) / span
    return slopes

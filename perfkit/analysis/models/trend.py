"""What predicts where no law shows: a power of p through the last point, from the latest slope."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from perfkit.analysis.models.points import SeriesBatch
from perfkit.analysis.models.terms import Floats
from perfkit.analysis.models.tuning import Tuning

STRONG_ERROR, WEAK_ERROR = 0.15, 0.06
"""A trend's typical error in log time over one doubling, before its series has shown its own."""
MOST_ERROR = 1.0
MOST_FALL = 1.0  # of a slope, so that counts close together cannot make it any size
PRIOR_POINTS = 2  # how many of the series' own errors that is worth
RECENCY = 6.0  # a point's weight falls by this for each doubling
RIDGE = 1e-3
"""Draws the slope of points that lie within a few per cent of each other towards the ideal."""


@dataclass
class Trends:
    slope: Floats
    """Of log time against log ranks, after the last point."""
    slope_before: Floats
    """Before the first."""
    error: Floats
    """The typical error over one doubling, from how the trend did on the series' earlier points."""
    evidence: Floats
    """The log probability density that it gave those points."""


def fit_trends(batch: SeriesBatch, tuning: Tuning) -> Trends:
    x, y, weak = np.log2(batch.ranks), np.log2(batch.seconds), batch.weak[:, None]
    ideal, count = weak - 1.0, x.shape[1]
    slopes = _slopes(x, y, batch.emulated, np.arange(1, count), np.tri(count)[1:], ideal)
    strong = np.interp(
        slopes - tuning.recovery * _recoveries(x, y, batch.emulated),
        (-1, 0, 4),
        (tuning.after_ideal, tuning.after_flat, tuning.after_flat + 1),
    )
    onward = np.where(weak, 0.01 + tuning.weak_share * slopes.clip(0, 4), strong).round(3)
    [before] = _slopes(x, y, batch.emulated, np.array([0]), np.ones((1, count)), ideal).T

    # Each point from the third on, as the points before it would have predicted it.
    gaps = np.diff(x)[:, 1:]
    misses = np.abs(np.diff(y)[:, 1:] - onward[:, :-1] * gaps) * np.log(2) / spread(gaps, weak)
    typical = np.hypot(np.where(weak, WEAK_ERROR, STRONG_ERROR), 1.5 * batch.noise[:, None])
    recent = (
        0.5 ** (x[:, -1:] - x[:, 2:]) * gaps.clip(max=1) * (np.diff(batch.emulated)[:, 1:] == 0)
    )
    weight = PRIOR_POINTS + recent.sum(axis=1)
    error = (
        PRIOR_POINTS * typical[:, 0] + (recent * misses.clip(max=MOST_ERROR)).sum(axis=1)
    ) / weight
    evidence = -(misses / typical + np.log(2 * typical * spread(gaps, weak))).sum(axis=1)
    return Trends(onward[:, -1], before.clip(ideal[:, 0], ideal[:, 0] + 1), error, evidence)


def _recoveries(x: Floats, y: Floats, emulated: Floats) -> Floats:
    """Up to each point from the second on, the mean fall in slope from one stretch to the next.

    Costs that grow only ever raise the slope. It falls after a point that was slow by accident.
    """
    slopes = np.where(np.diff(emulated) == 0, np.diff(y) / np.diff(x), np.nan)
    falls = np.nan_to_num(-np.diff(slopes, prepend=np.nan)).clip(0, MOST_FALL)
    return np.asarray(falls.cumsum(axis=1) / np.arange(falls.shape[1]).clip(min=1))


def spread(doublings: Floats, weak: Any) -> Floats:
    """How a trend's error grows with distance, as a multiple of that at one doubling."""
    return np.asarray(np.sqrt(0.1 + 0.9 * doublings ** np.where(weak, 1.8, 2.3)))


def _slopes(x: Floats, y: Floats, emulated: Floats, at: Any, used: Any, ideal: Any) -> Any:
    """By weighted least squares, around each point `at` and over the points `used` for it.

    Measured and emulated points have intercepts of their own, so their join has no say.
    """
    weights = used * RECENCY ** -np.abs(x[:, at, None] - x[:, None])
    ridge = RIDGE * (weights.sum(axis=2) - 1)
    across, along = ridge * ideal, ridge
    for group in (emulated, 1 - emulated):
        w = weights * group[:, None]
        total = w.sum(axis=2, keepdims=True).clip(min=1e-300)
        dx = x[:, None] - (w * x[:, None]).sum(axis=2, keepdims=True) / total
        across, along = across + (w * dx * y[:, None]).sum(axis=2), along + (w * dx**2).sum(axis=2)
    return across / along

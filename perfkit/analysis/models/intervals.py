"""How far a prediction may be off, whether it is the law or the trend that holds."""

import numpy as np

from perfkit.analysis.models.laws import Laws
from perfkit.analysis.models.points import SeriesBatch
from perfkit.analysis.models.terms import Floats
from perfkit.analysis.models.trend import Trends, spread
from perfkit.analysis.models.tuning import Tuning

DOUBLINGS = (0, 0.5, 1, 2, 3, 4, 6, 10)
"""The distances from the measured range at which a model keeps the width of its interval."""
NORMAL_95 = 1.645
LAW_DRIFT = 3
FADING = 0.1
"""Between a law and a trend the errors of both count. Each fades out below this weight."""
LEAVING, MOST_MISFIT = np.array([0.12, 0.45])[:, None, None], 0.002
"""Real series often leave a law that they missed by this much: how far, below and above."""


def half_widths(
    batch: SeriesBatch, laws: Laws, trends: Trends, weight: Floats, tuning: Tuning
) -> Floats:
    """The interval below and above the prediction, in log time, by (side, series, distance)."""
    doublings, weight = np.array(DOUBLINGS, float), weight[:, None]
    widths = np.reshape(tuning.widths, (2, 2))[batch.weak.astype(int)].T
    drift = (widths * trends.error)[..., None] * spread(doublings, batch.weak[:, None])
    drift = np.hypot(drift, NORMAL_95 * batch.rounding[:, None] * (1 + doublings))
    lawful = law_half_width(laws.variance, laws.scatter[:, None], doublings)
    misfit = np.sqrt((laws.scatter**2 - batch.noise**2 - batch.rounding**2).clip(min=0))[:, None]
    unexplained = (misfit / MOST_MISFIT).clip(max=1) * misfit / laws.scatter[:, None]
    leaving = LEAVING * unexplained * np.sqrt(doublings)
    lawful = np.where(weight > 0, np.hypot(lawful, leaving), 0)
    of_law, of_trend = (np.minimum(share / FADING, 1) for share in (weight, 1 - weight))
    return widening(np.sqrt(of_law * lawful**2 + of_trend * drift**2))


def law_half_width(variance: Floats, scatter: Floats | float, doublings: Floats) -> Floats:
    """A law may end: even an exact one is trusted to only 1% a doubling, and a rough one less."""
    return np.asarray(
        np.hypot(NORMAL_95 * np.sqrt(variance), (0.01 + LAW_DRIFT * scatter) * doublings)
    )


def widening(half_width: Floats) -> Floats:
    """Wider at each distance than at the one before."""
    most = np.maximum.accumulate(half_width.clip(max=20), axis=-1)
    return np.asarray(most + 1e-3 * np.array(DOUBLINGS))

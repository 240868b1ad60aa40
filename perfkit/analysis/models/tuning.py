"""The constants that come from real series. benchmarks/prediction.py shows how they are chosen."""

from typing import NamedTuple


class Tuning(NamedTuple):
    after_ideal: float = -0.93
    """The slope, in log time against log ranks, with which a strong series at slope -1 goes on."""
    after_flat: float = 0.35
    """The same for one that has stopped getting faster."""
    recovery: float = 0.5
    """Of the mean fall in a strong series' slope, the share that is taken off its latest slope."""
    weak_share: float = 0.6
    """How much of a weak series' growth goes on."""
    law_penalty: float = 0.5
    """Minus the log of the prior odds of a law against the trend."""
    widths: tuple[float, ...] = (1.7, 3.3, 1.2, 3.6)
    """A trend's interval, in its typical errors: below and above if strong, and then if weak."""


TUNING = Tuning()

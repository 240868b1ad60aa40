"""The constants that come from real series. benchmarks/prediction.py shows how they are chosen."""

from typing import NamedTuple


class Tuning(NamedTuple):
    memory: float = 0.3
    """The weight of a series' earlier slope, against that of its last doubling."""
    steepest: float = -0.9
    """The power of p at which the shrinking part of a strong trend goes on shrinking."""
    damping: float = 0.6
    """The share of its slope that a weak trend keeps."""
    width: float = 1.6
    """A trend's interval, in multiples of its typical error."""


TUNING = Tuning()

"""The constants that come from real series. benchmarks/prediction.py shows how they are chosen."""

from typing import NamedTuple


class Tuning(NamedTuple):
    curvature: float = 2.0
    """How many doublings' worth of a steady curvature is added to a strong trend's middle slope."""
    growth: float = 0.1
    """The usual slope of a weak series, as a power of p."""
    misfit_penalty: float = 5.0
    """How strongly a misfit that the repeats do not explain counts against a law."""
    width: float = 3.0
    """Half of a trend's interval, in multiples of its typical error."""


TUNING = Tuning()

"""Carries the interval of a time over to its speedup and efficiency."""

import pandas as pd


def with_ranges(points: pd.DataFrame) -> pd.DataFrame:
    """Add `seconds_low`, `speedup_high` and the like. The baseline's own time counts as exact."""
    faster, slower = points["seconds"] / points["low"], points["seconds"] / points["high"]
    return points.assign(
        seconds_low=points["low"],
        seconds_high=points["high"],
        speedup_low=points["speedup"] * slower,
        speedup_high=points["speedup"] * faster,
        efficiency_low=points["efficiency"] * slower,
        efficiency_high=points["efficiency"] * faster,
    )

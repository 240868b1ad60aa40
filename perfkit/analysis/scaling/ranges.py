"""Speedup and efficiency with their intervals, for measured points and for predicted ones."""

from collections.abc import Iterable

import pandas as pd

from perfkit.analysis.models.model import Model, Prediction
from perfkit.analysis.scaling.points import with_speedup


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


def predicted_points(model: Model, points: pd.DataFrame, counts: Iterable[float]) -> pd.DataFrame:
    """A model's times as rows like `points`, one series of `scaling`, and against its baseline."""
    base = points[points["ranks"] == points["baseline"]].head(1)
    shared = {column: base[column].iloc[0] for column in ("series", "kind", "threads")}
    times = [(count, *model.predict(count)) for count in counts]
    rows = pd.DataFrame(times, columns=["ranks", *Prediction._fields])
    rows = rows.assign(origin="predicted", **shared)
    both = pd.concat([base[list(rows)], rows], ignore_index=True)
    return with_ranges(with_speedup(both).iloc[1:])

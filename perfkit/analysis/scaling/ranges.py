"""Speedup and efficiency with their intervals, for measured points and for predicted ones."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.models.model import Model, Prediction
from perfkit.analysis.scaling.points import against


def with_ranges(points: pd.DataFrame) -> pd.DataFrame:
    """Add `seconds_low`, `speedup_high` and the like. The baseline's own time counts as exact."""
    return points.assign(**_ranges(points))


def predicted_points(model: Model, points: pd.DataFrame, counts: Iterable[float]) -> pd.DataFrame:
    """A model's times as rows like `points`, one series of `scaling`, and against its baseline."""
    base = points.iloc[np.argmax(points["ranks"].to_numpy() == points["baseline"].to_numpy())]
    ranks = np.array(list(counts))
    times = np.reshape([model.predict(count) for count in ranks.tolist()], (-1, 3))
    rows: dict[str, Any] = {"ranks": ranks, **dict(zip(Prediction._fields, times.T, strict=True))}
    rows |= {"origin": "predicted", **{name: base[name] for name in ("series", "kind", "threads")}}
    rows |= against(base, rows, base["kind"] == "weak")
    return pd.DataFrame(rows | _ranges(rows))


def _ranges(points: Any) -> dict[str, Any]:
    faster, slower = points["seconds"] / points["low"], points["seconds"] / points["high"]
    return {
        "seconds_low": points["low"],
        "seconds_high": points["high"],
        "speedup_low": points["speedup"] * slower,
        "speedup_high": points["speedup"] * faster,
        "efficiency_low": points["efficiency"] * slower,
        "efficiency_high": points["efficiency"] * faster,
    }

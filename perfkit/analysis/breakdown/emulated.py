"""Intervals for the figures of an emulated point, from the interval of its time.

Nothing tells where an error lies. So a part of the work may be off by the same factor as the whole.
Time in MPI is what the work leaves, and may be off by as many seconds as the whole.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.scaling.points import POINT

SHARES = ["load_balance", "serialisation", "transfer"]
SHARES += [f"{name}_efficiency" for name in ("communication", "parallel", "thread", "hybrid")]


def with_time_intervals(
    table: pd.DataFrame, points: pd.DataFrame, times: Iterable[str], in_mpi: Any = False
) -> pd.DataFrame:
    """Add `NAME_low` and `NAME_high` for columns of seconds, if any of `points` is emulated.

    `in_mpi` marks the rows that are time in MPI. A column named `communication` always is.
    """
    if not (points["origin"] == "emulated").any():
        return table
    whole, *ends = _of_rows(table, points)
    bounds = {}
    for name in times:
        part, waits = table[name].to_numpy(float), np.asarray(in_mpi) | (name == "communication")
        for side, end in zip(("low", "high"), ends, strict=True):
            moved = np.where(waits, part + end - whole, part * end / whole)
            bounds[f"{name}_{side}"] = moved.clip(min=0)
    return table.assign(**bounds)


def with_efficiency_intervals(table: pd.DataFrame, points: pd.DataFrame) -> pd.DataFrame:
    """The same for `pop_metrics`. The whole error may lie in any one of them."""
    if not (points["origin"] == "emulated").any():
        return table
    whole, low, high = _of_rows(table, points)
    bounds = {}
    for name in [*SHARES, "computation_scaling"]:
        value = table[name].to_numpy(float)
        most = np.fmax(value, 1) if name in SHARES else np.inf
        bounds[f"{name}_low"] = value * whole / high
        bounds[f"{name}_high"] = np.minimum(value * whole / low, most)
    return table.assign(**bounds)


def _of_rows(table: pd.DataFrame, points: pd.DataFrame) -> Any:
    """The seconds, low and high of each row's point; NaN unless that is emulated."""
    keys = [key for key in POINT if key in table]
    emulated = points[(points["origin"] == "emulated") & (points["seconds"] > 0)]
    rows = table[keys].astype(points.dtypes[keys].to_dict()).merge(emulated, on=keys, how="left")
    return rows[["seconds", "low", "high"]].to_numpy(float).T

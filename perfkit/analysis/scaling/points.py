"""From runs to points: time with its interval, speedup, efficiency and cost."""

from typing import Any

import numpy as np
import pandas as pd

from perfkit.analysis.scaling.student import t_quantile
from perfkit.errors import PerfkitError
from perfkit.store.schema import CATEGORIES

POINT = ["series", "ranks", "origin"]
"""The columns that tell one point from another."""
CONFIDENCE = 0.9
_LEADING = [*POINT, "runs", "seconds", "low", "high", "speedup", "efficiency", "core_hours"]


def counted(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that count in the statistics."""
    return runs[runs["status"] == "ok"]


def scaling(runs: pd.DataFrame, baseline: int | None = None) -> pd.DataFrame:
    """One row per point. `baseline` is a rank count; by default each series' smallest."""
    runs = counted(runs)
    runs = runs.assign(
        log_seconds=np.log(runs["seconds"].where(runs["seconds"] > 0)),
        core_hours=runs["cores"].fillna(runs["ranks"] * runs["threads"])
        * runs["wall_seconds"].fillna(runs["seconds"])
        / 3600,
    )
    groups = runs.groupby(POINT, sort=False)
    points = groups[["nodes", "threads", "kind", "parameters", "timer"]].first()
    points["runs"] = groups.size()
    points["seconds"] = groups["seconds"].median()

    # Student's t on log times, stretched where need be to hold the median.
    logs = groups["log_seconds"]
    quantile = points["runs"].map(lambda count: t_quantile(count - 1, CONFIDENCE)).astype(float)
    reach = quantile * logs.std() / np.sqrt(points["runs"])
    points["low"] = np.minimum(np.exp(logs.mean() - reach), points["seconds"])
    points["high"] = np.maximum(np.exp(logs.mean() + reach), points["seconds"])

    points[["wall_seconds", "core_hours"]] = groups[["wall_seconds", "core_hours"]].median()
    points[list(CATEGORIES)] = groups[list(CATEGORIES)].mean()
    points = _with_speedup(in_order(points.reset_index()), baseline)
    return points[[*_LEADING, *points.columns.drop(_LEADING)]]  # pandas prints the first ten


def in_order(points: pd.DataFrame) -> pd.DataFrame:
    """Series as they first appear, then by ranks, with a measured point before any other."""
    keys = (points["origin"] != "measured", points["ranks"], pd.factorize(points["series"])[0])
    return points.iloc[np.lexsort(keys)].reset_index(drop=True)


def largest_points(points: pd.DataFrame) -> pd.DataFrame:
    """Of points in order, each series' largest: the measured one, if there is a choice."""
    return points.drop_duplicates(["series", "ranks"]).drop_duplicates("series", keep="last")


def _with_speedup(points: pd.DataFrame, baseline: int | None = None) -> pd.DataFrame:
    """Add `baseline`, `speedup` and `efficiency`."""
    candidates = points if baseline is None else points[points["ranks"] == baseline]
    bases = candidates.drop_duplicates("series")
    at = pd.Index(bases["series"]).get_indexer(pd.Index(points["series"]))
    for series in points["series"][at < 0].head(1):
        have = ", ".join(map(str, points["ranks"][points["series"] == series].unique()))
        raise PerfkitError(
            f"Series {series!r} has no point at {baseline} to be the baseline. Choose from: {have}."
        )
    base = bases[["ranks", "seconds"]].iloc[at].set_index(points.index)
    return points.assign(**against(base, points, points["kind"] == "weak"))


def against(base: Any, points: Any, weak: Any) -> dict[str, Any]:
    """From each side's `ranks` and `seconds`. A weak series' speedup is the scaled speedup."""
    growth = points["ranks"] / base["ranks"]
    timed = np.minimum(base["seconds"], points["seconds"]) > 0
    ratio = base["seconds"] / np.where(timed, points["seconds"], np.nan)
    speedup = ratio * np.where(weak, growth, 1)
    return {"baseline": base["ranks"], "speedup": speedup, "efficiency": speedup / growth}

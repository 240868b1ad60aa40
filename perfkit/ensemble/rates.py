"""The throughput of instances that ran side by side, from the `instances` table."""

import numpy as np
import pandas as pd


def as_they_finish(instances: pd.DataFrame) -> pd.DataFrame:
    """The rows of one run's `instances` that have a stop, in the order of their stops.

    Adds the `models`, `minutes` and `models_per_minute` that ending the run there would give.
    """
    done = instances.dropna(subset=["start", "stop"]).sort_values("stop", kind="stable")
    models = np.arange(1, len(done) + 1)
    minutes = (done["stop"] - done["start"].cummin()) / 60
    return done.assign(models=models, minutes=minutes, models_per_minute=models / minutes)


def with_slowdown(instances: pd.DataFrame) -> pd.DataFrame:
    """Add each instance's `seconds` and, if it counts, its `slowdown` against one alone."""
    instances = instances.astype({"counted": bool, "start": float, "stop": float, "alone": float})
    seconds = instances["stop"] - instances["start"]
    slowdown = (seconds / instances["alone"]).where(instances["counted"])
    return instances.assign(seconds=seconds, slowdown=slowdown)


def rates(instances: pd.DataFrame) -> pd.DataFrame:
    """One row per run of `with_slowdown`. What is not known is NaN.

    `minutes` go from the earliest start to the last stop of those that count, and `skew` is the
    seconds between the first start and the last.
    """
    every, kept = instances.groupby("run"), instances[instances["counted"]].groupby("run")
    runs = pd.DataFrame({"models": every["counted"].sum()})
    runs["minutes"] = (kept["stop"].max() - kept["start"].min()) / 60
    return runs.assign(
        models_per_minute=runs["models"] / runs["minutes"],
        skew=every["start"].max() - every["start"].min(),
        alone=every["alone"].first(),
        slowdown=every["slowdown"].median(),
    ).reset_index()

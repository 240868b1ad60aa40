"""Threads as the scale, and the layouts of ranks and threads that share a count of cores."""

import numpy as np
import pandas as pd


def varies_only_threads(runs: pd.DataFrame) -> bool:
    if not runs["hybrid"].any():
        return False
    counts = runs.groupby("problem")[["ranks", "threads"]].nunique().max()
    return bool(counts["ranks"] == 1 < counts["threads"])


def over_threads(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs with their threads in `ranks`, and a series for each problem and count of ranks.

    A problem that grows only with the ranks stays the same over threads, and so is strong.
    """
    ranks = runs["processes"]
    series = runs["problem"] + (", " + ranks.astype(str) + " ranks").where(ranks > 1, "")
    fixed = runs.groupby(series)["parameters"].transform("nunique") == 1
    kind = runs["kind"].mask(fixed & (runs["timer"] != "imported"), "strong")
    cores = runs["cores"].fillna(ranks * runs["threads"])
    names = {"series": series, "problem": series}
    return runs.assign(**names, ranks=runs["threads"], kind=kind, cores=cores, hybrid=False)


def as_run(points: pd.DataFrame) -> pd.DataFrame:
    """With a swept study's true ranks. In a user's table, `ranks` is the column that was read."""
    ranks = points["ranks"].where(points["timer"] == "imported", points["processes"])
    return points.drop(columns=["processes", "problem", "hybrid"]).assign(ranks=ranks)


def layouts(points: pd.DataFrame) -> pd.DataFrame:
    """The measured points of each problem that ran with several thread counts, by `cores`.

    `slowdown` is against the `fastest` layout on the same cores, and `tied` says that their
    intervals overlap. `speedup` and `efficiency` are against the fastest on the fewest cores.
    """
    points = points[(points["origin"] == "measured") & (points["seconds"] > 0)]
    points = points.assign(cores=points["ranks"] * points["threads"])
    problems = points.groupby("problem")
    # In a weak series, only the parameters can show that two layouts solved the same problem.
    same = points.groupby(["problem", "cores"])["parameters"].transform("nunique") == 1
    sized = same.groupby(points["problem"]).transform("all")
    sized &= problems["parameters"].transform("nunique") > 1
    hybrid = problems["threads"].transform("nunique") > 1
    points = points[hybrid & ((points["kind"] == "strong") | sized)]
    keys = (points["seconds"], points["cores"], pd.factorize(points["problem"])[0])
    points = points.iloc[np.lexsort(keys)].reset_index(drop=True)

    alike, problems = points.groupby(["problem", "cores"]), points.groupby("problem")
    fastest = alike.cumcount() == 0
    growth = points["cores"] / problems["cores"].transform("first")
    ratio = problems["seconds"].transform("first") / points["seconds"]
    efficiency = ratio / growth.where(points["kind"] == "strong", 1)
    efficiency = efficiency.where(problems["cores"].transform("nunique") > 1)
    kept = ["problem", "cores", "ranks", "threads", "seconds", "low", "high"]
    return points[[*kept, "series", "origin", "runs", "memory_bytes"]].assign(
        fastest=fastest,
        slowdown=points["seconds"] / alike["seconds"].transform("first") - 1,
        tied=~fastest & (points["low"] <= alike["high"].transform("first", skipna=False)),
        speedup=efficiency * growth,
        efficiency=efficiency,
    )

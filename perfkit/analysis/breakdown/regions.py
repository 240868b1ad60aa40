"""Time by region: for one region across points, and inside and outside the linear solver."""

import numpy as np
import pandas as pd

from perfkit.analysis.scaling.points import POINT, counted
from perfkit.errors import PerfkitError, unknown
from perfkit.store.schema import CATEGORIES

SOLVER = r"(?:^|/)(?:solver|KSPSolve|PCSetUp)(?:/|$)"
"""Matches the paths of the linear solver's regions: ours by convention, and PETSc's."""


def region_runs(runs: pd.DataFrame, regions: pd.DataFrame, path: str) -> pd.DataFrame:
    """The runs as if `path` were the whole program, ready for `scaling`.

    The end of a path, such as `forward` for `step/forward`, serves where only one path has it.
    """
    paths = regions["region"].unique()
    endings = [p for p in paths if p.endswith(f"/{path}")]
    if path not in paths:
        working = set(regions["region"][regions["category"] != "startup"])
        candidates = [p for p in endings if p in working] or endings
        if len(candidates) != 1:
            raise unknown("region", path, candidates or working)
        path = candidates[0]

    own = regions[regions["region"] == path].set_index("run")
    seconds = own["total_max"].fillna(own["total_mean"])
    inside = regions[(regions["region"] + "/").str.startswith(f"{path}/")]
    shares = inside.groupby(["run", "category"])["self_mean"].sum().unstack()
    runs = counted(runs)
    runs = runs[runs["run"].isin(seconds.index[seconds > 0])]
    if runs.empty:
        raise PerfkitError(f"Region {path!r} took no time in any run. Choose another.")
    shares = shares.reindex(index=runs["run"], columns=list(CATEGORIES)).fillna(0)
    measured = {c: np.where(runs[c].notna(), shares[c], np.nan) for c in CATEGORIES}
    return runs.assign(seconds=runs["run"].map(seconds), **measured)


def region_points(runs: pd.DataFrame, regions: pd.DataFrame) -> pd.DataFrame:
    """The `regions` table averaged over each point's runs."""
    runs = counted(runs)
    repeats = runs.groupby(POINT, sort=False)["run"].transform("size")
    rows = regions.merge(runs[["run", *POINT]].assign(repeats=repeats), on="run")
    amounts = ["calls", "self_mean", "self_max", "total_mean", "total_max"]
    rows[amounts] = rows[amounts].div(rows["repeats"], axis=0)
    groups = rows.groupby([*POINT, "region"], sort=False)
    labels = groups[["category", "slowest_rank"]].first()
    return labels.join(groups[amounts].sum(min_count=1)).reset_index()


def solver_split(region_points: pd.DataFrame) -> pd.DataFrame:
    """Mean seconds per rank inside and outside the linear solver, for points that have one."""
    rows = region_points[region_points["category"] != "startup"]
    inside = rows["self_mean"].where(rows["region"].str.contains(SOLVER))
    split = rows[POINT].assign(
        inside_solver=inside, outside_solver=rows["self_mean"].where(inside.isna(), 0)
    )
    return split.groupby(POINT, sort=False).sum(min_count=1).dropna().reset_index()

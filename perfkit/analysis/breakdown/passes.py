"""Time in the forward and the backward pass of a program that marks them."""

import pandas as pd

from perfkit.analysis.scaling.points import POINT

PASSES = ["forward", "backward"]


def pass_split(region_points: pd.DataFrame) -> pd.DataFrame:
    """Mean seconds per rank in each pass, for points that have both."""
    rows = region_points[region_points["category"] != "startup"]
    outermost = rows["region"].str.extract(rf"(?:^|/)({'|'.join(PASSES)})(?:/|$)")[0]
    split = rows[POINT].assign(**{p: rows["self_mean"].where(outermost == p) for p in PASSES})
    return split.groupby(POINT, sort=False).sum(min_count=1).dropna().reset_index()

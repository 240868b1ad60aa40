"""Runs that are far from the others of their point."""

import numpy as np
import pandas as pd

from perfkit.analysis.scaling.points import POINT, successful

DEVIATIONS = 5
"""An outlier is this many robust standard deviations from its point's median."""


def is_outlier(logs: "pd.Series[float]", groups: list[pd.Series], factor: float) -> pd.Series:
    """From log times. It must also be `factor` times off, and one of at least three runs."""
    distance = (logs - logs.groupby(groups).transform("median")).abs()
    deviation = 1.4826 * distance.groupby(groups).transform("median")
    enough = distance.groupby(groups).transform("size") >= 3
    return pd.Series(
        enough & (distance > np.fmax(DEVIATIONS * deviation, np.log(factor))), dtype=bool
    )


def outliers(runs: pd.DataFrame) -> pd.DataFrame:
    """Those that are over 25% off, with their point's `median`."""
    runs = successful(runs[runs["seconds"] > 0])
    points = [runs[column] for column in POINT]
    median = runs["seconds"].groupby(points).transform("median")
    return runs.assign(median=median).loc[is_outlier(runs["seconds"].map(np.log), points, 1.25)]

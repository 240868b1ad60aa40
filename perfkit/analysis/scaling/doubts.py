"""What a reader of a study's numbers should know before trusting them."""

import numpy as np
import pandas as pd

from perfkit.analysis.scaling.points import POINT, counted
from perfkit.units import number, plural

# An outlier is this many robust standard deviations from its point's median, and this far off.
DEVIATIONS, LEAST_FACTOR = 5, 1.25


def outliers(runs: pd.DataFrame) -> pd.DataFrame:
    """Runs far from the others of their point, with its `median`. They still count."""
    runs = counted(runs[runs["seconds"] > 0])
    points = [runs[column] for column in POINT]
    median = runs["seconds"].groupby(points).transform("median")
    distance = pd.Series(np.log(runs["seconds"] / median)).abs()
    spread = 1.4826 * distance.groupby(points).transform("median")
    enough = distance.groupby(points).transform("size") >= 3
    far = enough & (distance > DEVIATIONS * spread) & (distance > np.log(LEAST_FACTOR))
    return runs.assign(median=median).loc[pd.Series(far, dtype=bool)]


def doubts(runs: pd.DataFrame, unit: str) -> list[str]:
    """The runs' warnings, each given once, and the worst outliers."""
    warned = counted(runs)[["run", "warnings"]].explode("warnings").dropna()
    lines = []
    for warning, numbers in warned.groupby("warnings", sort=False)["run"]:
        which = f"Run {numbers.iloc[0]}" if len(numbers) == 1 else f"{len(numbers)} runs"
        lines.append(f"{which}: {warning}")
    far = outliers(runs)
    for run in far.head(5).to_dict("records"):
        lines.append(
            f"Run {run['run']} ({run['series']}, {plural(run['ranks'], unit)}) is an outlier: "
            f"{number(run['seconds'])} s against a median of {number(run['median'])} s."
        )
    return lines + ([f"{len(far) - 5} more runs are outliers."] if len(far) > 5 else [])

"""From runs to what a model is fitted to: one time per series and rank count."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from perfkit.analysis.models.terms import Floats

# Emulation errs both ways, and more with more ranks: those that share a core evict each other's
# data, and those of a real node compete for its memory. See docs/benchmarks.md.
ERROR_PER_RANK, EMULATION_ERRORS = 0.04, (0.1, 0.6)
MOST_AT_ONCE = 256
"""Series in a batch. With more, its arrays would outgrow the processor's cache."""


@dataclass
class SeriesBatch:
    """Series with equally many points, one to a row, so that all are fitted at once."""

    ranks: Floats
    seconds: Floats
    noise: Floats
    """Per series, the standard error of a point's log time, from its repeats; 0 without any."""
    weak: NDArray[np.bool_]
    one_node: NDArray[np.bool_]
    emulation_error: Floats
    """Per series, the largest of its points; 0 where all are measured."""


def points_to_fit(runs: pd.DataFrame) -> pd.DataFrame:
    """Median times, by series and then ranks. A measured point hides an emulated one.

    `runs` needs series, kind, ranks, nodes, origin and seconds. Times of zero are left out.
    """
    runs = runs[runs["seconds"] > 0]
    series, names = pd.factorize(runs["series"])
    ranks, seconds = runs["ranks"].to_numpy(), runs["seconds"].to_numpy(float)
    emulated = (runs["origin"] != "measured").to_numpy(bool)
    order = np.lexsort((seconds, emulated, ranks, series))
    keys = np.stack([series, ranks, emulated])[:, order]
    changes = np.diff(keys, prepend=-1) != 0
    starts = np.flatnonzero(changes.any(axis=0))
    repeats = np.diff(starts, append=len(order))

    seconds, first = seconds[order], order[starts]
    medians = (seconds[starts + (repeats - 1) // 2] + seconds[starts + repeats // 2]) / 2
    logs, point = np.log(seconds), np.repeat(np.arange(len(starts)), repeats)
    squares = np.bincount(point, (logs - (np.bincount(point, logs) / repeats)[point]) ** 2)
    errors = emulated * np.clip(ranks * ERROR_PER_RANK, *EMULATION_ERRORS)
    points = pd.DataFrame(
        {
            "series": names[series[first]],
            "ranks": ranks[first],
            "seconds": medians,
            "runs": repeats,
            "squares": squares,
            "weak": (runs["kind"] == "weak").to_numpy(bool)[first],
            "one_node": runs["nodes"].to_numpy(float, na_value=np.nan)[first] == 1,
            "emulation_error": errors[first],
        }
    )
    return points.take(np.flatnonzero(changes[:2, starts].any(axis=0)))


def batches(points: pd.DataFrame, fewest: int) -> Iterator[tuple[list[Any], SeriesBatch]]:
    """The names and data of the series that have at least `fewest` points."""
    series, names = pd.factorize(points["series"])
    counts = np.bincount(series)
    columns = {name: points[name].to_numpy() for name in points.columns[1:]}
    starts = np.cumsum(counts) - counts
    for count in sorted(set(counts[counts >= fewest].tolist())):
        alike = np.flatnonzero(counts == count)
        for chosen in np.split(alike, range(MOST_AT_ONCE, len(alike), MOST_AT_ONCE)):
            rows = {c: v[starts[chosen, None] + np.arange(count)] for c, v in columns.items()}
            variance = rows["squares"].sum(axis=1) / np.maximum((rows["runs"] - 1).sum(axis=1), 1)
            batch = SeriesBatch(
                ranks=rows["ranks"].astype(float),
                seconds=rows["seconds"],
                noise=np.sqrt(variance * (1 / rows["runs"]).mean(axis=1)),
                weak=rows["weak"][:, 0],
                one_node=rows["one_node"],
                emulation_error=rows["emulation_error"].max(axis=1),
            )
            yield names[chosen].tolist(), batch

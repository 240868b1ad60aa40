"""Flattens a trace's nested spans into what each rank was doing at each moment."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def innermost(timeline: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most `most` stretches per rank, from the end of startup, each in one innermost span.

    A rank with more than that is sampled at even steps, which keeps each category's share.
    """
    working = timeline[timeline["category"] != "startup"]
    if working.empty:
        return working
    first, last = working["start"].min(), working["end"].max()
    ranks = [_stretches(spans, first, last, most) for _, spans in timeline.groupby("rank")]
    return pd.concat(ranks, ignore_index=True)


def innermost_at(spans: Any, moments: NDArray[np.float64]) -> NDArray[np.int64]:
    """For one rank's spans, in order of start: the row of the deepest at each moment, or -1."""
    start, end, depth = (np.asarray(spans[column]) for column in ("start", "end", "depth"))
    inside = np.full(len(moments), -1)
    for level in np.unique(depth):
        rows = np.flatnonzero(depth == level)
        latest = rows[np.searchsorted(start[rows], moments, "right") - 1]
        inside = np.where((start[latest] <= moments) & (moments < end[latest]), latest, inside)
    return inside


def seconds_in(spans: Any, categories: list[int], since: Any, until: Any) -> list[Any]:
    """For one rank's spans, by start: each category's self time between pairs of moments."""
    edges = np.unique([spans["start"], spans["end"]])
    inside = innermost_at(spans, (edges[:-1] + edges[1:]) / 2)
    spent = []
    for category in categories:
        lengths = np.diff(edges) * (spans["category"] == category)[inside]
        so_far = np.append(0, np.cumsum(lengths))
        spent.append(np.interp(until, edges, so_far) - np.interp(since, edges, so_far))
    return spent


def _stretches(spans: pd.DataFrame, first: float, last: float, most: int) -> pd.DataFrame:
    spans = spans.sort_values(["start", "end"])
    edges = np.unique(np.clip(spans[["start", "end"]].to_numpy(), first, last))
    if len(edges) > most + 1:
        edges = np.linspace(first, last, most + 1)
    inside = innermost_at(spans, (edges[:-1] + edges[1:]) / 2)
    changes = np.flatnonzero(np.diff(inside, prepend=-2))
    stretches = spans.iloc[inside[changes]].assign(
        start=edges[changes], end=edges[[*changes[1:], -1]][: len(changes)]
    )
    return stretches[inside[changes] >= 0]

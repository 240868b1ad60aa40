"""The parts of a series' name."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a sweep starts without it
    import pandas as pd


def threads_label(threads: int) -> list[str]:
    return [f"{threads} threads"] * (threads > 1)


def per_node_label(ranks: int | None) -> list[str]:
    return [f"{ranks} per node"] if ranks else []


def with_value(series: "pd.Series[str]", parameter: str, value: str) -> "pd.Series[str]":
    """The names that these series would have with another value of one parameter."""
    label = rf"(?<![^\s,]){re.escape(parameter)}=[^\s,]+"
    return series.astype(str).str.replace(label, lambda _: f"{parameter}={value}", regex=True)


def problems(runs: "pd.DataFrame") -> "pd.Series[str]":
    """Each run's series without its threads, and without its ranks per node where those only
    follow the threads."""
    parts = runs["series"].astype(str).str.replace(r", \d+ threads(?=,|$)", "", regex=True)
    bare = parts.str.replace(r", \d+ per node(?=,|$)", "", regex=True)
    if bare.equals(parts):
        return parts
    placements = parts.groupby([bare, runs["threads"]]).transform("nunique")
    return bare.where(placements.groupby(bare).transform("max") == 1, parts)

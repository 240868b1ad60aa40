"""The lines of source that Scalene found costliest."""

import pandas as pd

from perfkit.store.source import Source


def hot_lines(source: Source, most: int = 8) -> pd.DataFrame:
    """For each series, from the profile of its largest point."""
    profiles = source.runs[source.runs["status"] == "profile"]
    profiles = profiles.sort_values("ranks").drop_duplicates("series", keep="last")
    lines = source.table("lines", profiles["run"]).merge(profiles[["run", "series", "ranks"]])
    lines["seconds"] = lines[["python", "native", "system"]].sum(axis=1)
    return lines.sort_values("seconds", ascending=False).groupby("series").head(most)

"""Writes a run's timeline as Trace Event JSON, which Perfetto opens."""

import gzip
import json
from pathlib import Path

import pandas as pd

CHUNK = 100_000  # rows


def write_perfetto(timeline: pd.DataFrame, path: Path, *, whole: bool) -> None:
    note = "" if whole else " (trace cut short)"
    names = [
        {"ph": "M", "pid": rank + 1, "name": "process_name", "args": {"name": f"rank {rank}{note}"}}
        for rank in timeline["rank"].unique().tolist()
    ]
    start, end = (timeline["start"] * 1e6).round(3), (timeline["end"] * 1e6).round(3)
    codes, regions = pd.factorize(timeline["region"])
    last_names = pd.Index([region.rpartition("/")[2] for region in regions])
    events = pd.DataFrame(
        {
            "ph": "X",
            "pid": timeline["rank"] + 1,  # Perfetto takes process 0 for the idle task
            "tid": timeline["rank"] + 1,
            "ts": start,
            "dur": end - start,
            "name": timeline["function"].where(timeline["function"].notna(), last_names[codes]),
            "cat": timeline["category"],
        }
    )
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.write('{"traceEvents":' + json.dumps(names)[:-1])
        for first in range(0, len(events), CHUNK):
            rows = events.iloc[first : first + CHUNK]
            file.write("," + rows.to_json(orient="records", double_precision=3)[1:-1])
        file.write("]}")

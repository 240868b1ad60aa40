"""Writes a run's timeline as Trace Event JSON, which Perfetto opens."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

CHUNK = 50_000  # rows


def write_perfetto(timeline: pd.DataFrame, path: Path, *, whole: bool) -> None:
    note = "" if whole else " (trace cut short)"
    names = [
        {"ph": "M", "pid": rank + 1, "name": "process_name", "args": {"name": f"rank {rank}{note}"}}
        for rank in timeline["rank"].unique().tolist()
    ]
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.write(b'{"traceEvents":' + json.dumps(names)[:-1].encode())
        for first in range(0, len(timeline), CHUNK):
            file.write(_events(timeline.iloc[first : first + CHUNK]))
        file.write(b"]}")


def _events(rows: pd.DataFrame) -> pa.Buffer:
    """JSON objects, each after a comma. What many of them share is spelt once."""
    shared = ["rank", "region", "function", "category"]
    kind = rows.groupby(shared, dropna=False, observed=True, sort=False).ngroup()
    openings = []
    for rank, region, function, category in rows.loc[~kind.duplicated(), shared].to_numpy():
        name = region.rpartition("/")[2] if pd.isna(function) else function
        process = rank + 1  # Perfetto takes process 0 for the idle task
        event = {"ph": "X", "pid": process, "tid": process, "name": name, "cat": category}
        openings.append(f',{json.dumps(event, separators=(",", ":"))[:-1]},"ts":')
    start, end = ((rows[name].to_numpy() * 1e9).round() for name in ("start", "end"))
    ts, dur = (pa.array(ns / 1000).cast(pa.string()) for ns in (start, end - start))
    events = pc.binary_join_element_wise(
        pa.array(openings).take(kind.to_numpy()), ts, ',"dur":', dur, "}", ""
    )
    return pc.binary_join(pa.ListArray.from_arrays([0, len(events)], events), "")[0].as_buffer()

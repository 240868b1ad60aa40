"""Thicket's side of benchmarks/views.py. It runs in Thicket's own Python.

    python views_thicket.py STUDY SAVED

It prints each region's mean time at each rank count, having also found the largest. The first call
reads the study's Parquet files and saves a Thicket for each rank count; later calls start from
those. They are kept apart because `Thicket.groupby` fails on data that has ranks.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
import thicket
from hatchet import GraphFrame
from hatchet.frame import Frame
from hatchet.graph import Graph
from hatchet.node import Node


def profile(file):
    rows = pd.read_parquet(file, columns=["ranks", "rank", "region", "seconds"])
    nodes = {}
    for path in sorted(rows["region"].unique()):
        parent = nodes.get(path.rpartition("/")[0])
        nodes[path] = Node(Frame(name=path, type="function"), parent)
        if parent:
            parent.add_child(nodes[path])
    graph = Graph([node for node in nodes.values() if not node.parents])
    graph.enumerate_traverse()
    columns = {"node": rows["region"].map(nodes), "rank": rows["rank"], "name": rows["region"]}
    table = pd.DataFrame({**columns, "time": rows["seconds"]}).set_index(["node", "rank"])
    frame = GraphFrame(graph, table, ["time"], [], metadata={"ranks": int(rows["ranks"][0])})
    return thicket.Thicket.thicketize_graphframe(frame, str(file))


def from_parquet(study):
    by_ranks = {}
    for run in map(profile, sorted(Path(study, "timings").glob("*.parquet"))):
        by_ranks.setdefault(int(run.metadata["ranks"].iloc[0]), []).append(run)
    options = {"fill_perfdata": False, "disable_tqdm": True}  # the faster setting
    return {r: thicket.Thicket.concat_thickets(runs, **options) for r, runs in by_ranks.items()}


def summarise(point):
    thicket.stats.mean(point, ["time"])
    thicket.stats.maximum(point, ["time"])
    means = point.statsframe.dataframe["time_mean"]
    return {node.frame["name"]: mean for node, mean in means.items()}


if __name__ == "__main__":
    study, saved = map(Path, sys.argv[1:])
    started = time.perf_counter()
    if saved.exists():
        points = {file.stem: thicket.Thicket.from_pickle(file) for file in saved.iterdir()}
    else:
        points = from_parquet(study)
        saved.mkdir()
        for ranks, point in points.items():
            point.to_pickle(saved / f"{ranks}.pickle")
    means = {ranks: summarise(point) for ranks, point in points.items()}
    print(json.dumps({"seconds": time.perf_counter() - started, "means": means}))

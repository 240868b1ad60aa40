"""Thicket's side of benchmarks/views.py. It runs in Thicket's own Python.

    python views_thicket.py build STUDY PICKLE    from Parquet to a saved Thicket
    python views_thicket.py load STUDY PICKLE     the saved Thicket, summarised

The summary is each region's mean and largest time at each rank count, printed as JSON.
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


def summarise(ensemble):
    means = {}
    for ranks, point in ensemble.groupby("ranks").items():
        thicket.stats.mean(point, ["time"])
        thicket.stats.maximum(point, ["time"])
        table = point.statsframe.dataframe
        means[int(ranks)] = {node.frame["name"]: mean for node, mean in table["time_mean"].items()}
    return means


if __name__ == "__main__":
    action, study, saved = sys.argv[1:]
    started = time.perf_counter()
    if action == "build":
        profiles = [profile(file) for file in sorted(Path(study, "timings").glob("*.parquet"))]
        # Filling would pad every run to the largest rank count, and take six times the rows.
        ensemble = thicket.Thicket.concat_thickets(profiles, fill_perfdata=False, disable_tqdm=True)
        ensemble.to_pickle(saved)
    else:
        means = summarise(thicket.Thicket.from_pickle(saved))
        print(json.dumps({"seconds": time.perf_counter() - started, "means": means}))

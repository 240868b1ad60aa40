"""Trains in several layouts on four ranks, each in its own subfolder of the one given."""

import sys
from pathlib import Path

from mpi4py import MPI

from perfkit import Job
from perfkit.workloads.cosmoflow import CosmoFlow, layers, network
from perfkit.workloads.cosmoflow.training import Training

folder = Path(sys.argv[1])
COMMON = {"size": 8, "batch": 5, "samples": 11, "epochs": 2, "learning_rate": 0.05}
ROUNDS = [  # each rank's name and settings
    [("alone", {}), *[("data", {"overlap": "always"})] * 3],
    [*[("depth", {"split_depth": 2})] * 2, *[("stopped", {"steps": 3, "overlap": "never"})] * 2],
    [("depth and height", {"split_depth": 2, "split_height": 2, "overlap": "never"})] * 4,
    [("both", {"split_height": 2, "overlap": "always"})] * 4,
    [("resumed", {"split_depth": 4, "resume": str(folder / "stopped/checkpoint.npz")})] * 4,
    [
        *[("plain layer", {"split_depth": 2, "overlap": "never"})] * 2,
        *[("bfloat16", {"split_height": 2, "overlap": "never", "precision": "bfloat16"})] * 2,
    ],
]

for assigned in ROUNDS:
    name, changes = mine = assigned[MPI.COMM_WORLD.rank]
    comm = MPI.COMM_WORLD.Split(assigned.index(mine))
    (folder / name).mkdir(exist_ok=True)
    if name == "plain layer":  # as on a GPU
        network.tuned_layer = layers.plain_layer
    settings = CosmoFlow(**COMMON | changes)
    job = Job(folder / name, seed=99 if settings.resume else 7)
    Training(settings, job, settings.steps, comm).train()

"""Seconds per CosmoFlow training step, and peak memory, against TensorFlow with oneDNN.

    uv venv /tmp/tensorflow
    uv pip install --python /tmp/tensorflow "tensorflow-cpu==2.17.*" "keras<3.9"
    python benchmarks/cosmoflow.py --peer /tmp/tensorflow/bin/python

Both train the same network on the same synthetic files, one after the other on the same cores.
A step is timed from a sample in memory, and again with each side's own reading and prefetching.
`--check` instead compares the two implementations' files, losses and weights. The weights
differ a little, because rounding picks other winners among near-ties in max-pooling.

TensorFlow 2.22 is no fair peer on a CPU with only AVX2: its oneDNN has no tuned kernel for these
weight gradients there, and takes some 50 times as long per step as 2.17.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from itertools import cycle, pairwise
from pathlib import Path
from time import perf_counter

import numpy as np

PEER = Path(__file__).with_name("cosmoflow_tensorflow.py")
FILES = 4
RATE = 0.001


def ours(folder: Path, size: int, batch: int, precision: str):
    """The learner with its initial weights, and the data."""
    from mpi4py import MPI

    from perfkit.workloads.cosmoflow import checkpoint, dataset, layout, learner, machine

    machine.choose_device(MPI.COMM_WORLD)
    alone = layout.Partition(size, batch, ranks=1)
    model = learner.Learner(alone, precision, MPI.COMM_WORLD)
    start = checkpoint.Checkpoint.initial(0, {"size": size})
    model.load(start.weights, start.velocities)
    return model, dataset.Dataset(
        sorted(map(str, folder.glob("*.tfrecord"))), [], True, alone, rank=0
    )


def time_ours(folder: Path, size: int, batch: int, precision: str, steps: int) -> None:
    from perfkit.workloads.cosmoflow.dataset import Prefetcher
    from perfkit.workloads.cosmoflow.schedule import dropout_masks

    model, data = ours(folder, size, batch, precision)

    def median_step(take) -> float:
        times = []
        for step in range(steps + 2):
            model.step(take(), dropout_masks(0.5, 0, step, batch, slice(None)), RATE)
            times.append(perf_counter())
        return statistics.median(b - a for a, b in pairwise(times[1:]))

    memory = median_step(cycle([data.read(data.train[:batch])]).__next__)
    files = median_step(Prefetcher(data, data.training_batches(0, 0)).take)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"memory": memory, "files": files, "peak": peak}))


def write_samples(folder: Path, size: int, count: int) -> None:
    from perfkit.workloads.cosmoflow import synthetic, tfrecord

    for index in range(count):
        tfrecord.write(folder / f"{index}.tfrecord", synthetic.sample(size, "train", index))


def on_cores(cores: int, *command: object) -> dict:
    chosen = sorted(os.sched_getaffinity(0))[-cores:]
    threads = {name: str(cores) for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")}
    done = subprocess.run(
        ["taskset", "-c", ",".join(map(str, chosen)), *map(str, command)],
        env=os.environ | threads | {"TF_ENABLE_ONEDNN_OPTS": "1"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def compare_speed(options: argparse.Namespace, folder: Path, size: int) -> None:
    write_samples(folder, size, max(FILES, options.batch))
    case = folder, size, options.batch, options.precision, options.steps
    for cores in options.cores:
        peer = on_cores(cores, options.peer, PEER, "time", *case)
        mine = on_cores(cores, sys.executable, __file__, "--worker", *case)
        cells = [
            f"{peer[key]:{form}} / {mine[key]:{form}} = {peer[key] / mine[key]:.2f}x"
            for key, form in [("memory", ".3f"), ("files", ".3f"), ("peak", ".0f")]
        ]
        print(f"| {size}³ | {cores} | {' | '.join(cells)} |", flush=True)


def compare_results(options: argparse.Namespace, folder: Path, size: int) -> None:
    from perfkit.workloads.cosmoflow import schedule, tfrecord

    write_samples(folder, size, FILES)
    model, data = ours(folder, size, 1, "float32")
    start = model.state()[0]
    np.savez(folder / "start.npz", *start)
    peer = on_cores(max(options.cores), options.peer, PEER, "check", folder, size)
    for path in map(Path, data.train):
        mine, copy = tfrecord.read(path, size), tfrecord.read(path.with_suffix(".copy"), size)
        assert np.array_equal(mine.counts, copy.counts) and np.array_equal(
            mine.targets, copy.targets
        )
    masks = schedule.dropout_masks(0, 0, 0, 1, slice(None))
    losses = [model.step(data.read([path]), masks, RATE) for path in data.train]
    first, mine, theirs = (
        np.concatenate([array.ravel() for array in arrays])
        for arrays in (start, model.state()[0], np.load(folder / "end.npz").values())
    )
    print(
        f"{size}³, {len(mine):,} parameters: each reads the other's files. In {FILES} steps, "
        f"losses differ by {max(abs(np.divide(losses, peer['losses']) - 1)):.1e} and weights by "
        f"{np.linalg.norm(mine - theirs) / np.linalg.norm(theirs - first):.1e} of their change."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", required=True, help="a Python that has TensorFlow")
    parser.add_argument("--sizes", type=int, nargs="+", default=[64, 128])
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    if not options.check:
        print("TensorFlow / perfkit\n| Size | Cores | Step (s) | From files (s) | Peak (MiB) |")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            (compare_results if options.check else compare_speed)(options, Path(folder), size)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        folder, size, batch, precision, steps = sys.argv[2:]
        time_ours(Path(folder), int(size), int(batch), precision, int(steps))
    else:
        main()

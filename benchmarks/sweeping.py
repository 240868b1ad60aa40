"""What a sweep adds to bare mpiexec for each run, and how long its commands take as it grows.

    python benchmarks/sweeping.py MPI_PREFIX [--runs 1000]

MPI_PREFIX holds bin/mpicc, bin/mpiexec and a bin/python with mpi4py. A virtual environment with
`pip install mpich mpi4py` starts fastest, and so shows the difference best. A run's time is the
median of 20, from one launch to the next.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import perfkit
from perfkit.store.layout import Layout

PLANTED = Path(__file__).resolve().parent.parent / "tests" / "programs" / "planted.c"


def sweep_periods(command, ranks, runs):
    """Seconds from the start of each run to the start of the next, storing included."""
    folder = tempfile.mkdtemp(dir=".")
    options = ["--ranks", str(ranks), "--repeat", str(runs), "--out", folder]
    sweep = [sys.executable, "-m", "perfkit", "sweep", *options, "--", *command]
    subprocess.run(sweep, capture_output=True, check=True)
    return np.diff(perfkit.load(folder).runs["started"])


def bare_periods(mpiexec, command, ranks, runs):
    starts = [time.time()]
    for _ in range(runs):
        subprocess.run([mpiexec, "-n", str(ranks), *command], check=True)
        starts.append(time.time())
    return np.diff(starts)


def seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "perfkit", *arguments], capture_output=True, check=True)
    return time.perf_counter() - start


def planning(points):
    values = [
        f"--set={name}={','.join(map(str, range(n)))}"
        for name, n in (("a", points // 100), ("b", 50))
    ]
    options = ["--ranks", "1,2", "--repeat", "1", "--dry-run", *values]
    return seconds("sweep", *options, "--", "./planted", "none", "{a}", "{b}")


def resuming(runs):
    """A finished sweep, of which all runs but the first are copies."""
    sweep = ["sweep", "--ranks", "1", "--out", f"done-{runs}", "--repeat"]
    seconds(*sweep, "1", "--", "./planted", "none")
    layout = Layout(Path(f"done-{runs}"))
    record = json.loads(layout.record(1).read_text())
    tables = {path.parent.name: pq.read_table(path) for path in layout.root.glob("*/*.parquet")}
    for run in range(2, runs + 1):
        layout.record(run).write_text(json.dumps(record | {"run": run, "repeat": run - 1}))
        for name, table in tables.items():
            numbers = pa.repeat(pa.scalar(run, pa.int32()), len(table))
            pq.write_table(table.set_column(0, "run", numbers), layout.table(name, run))
    return seconds(*sweep, str(runs), "--", "./planted", "none")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=lambda text: Path(text).absolute())
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    tools = options.prefix / "bin"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        subprocess.run([tools / "mpicc", PLANTED, "-o", "planted"], check=True)
        programs = {
            "C": ["./planted", "none"],
            "Python": [
                str(tools / "python"),
                "-c",
                "from mpi4py import MPI; MPI.COMM_WORLD.Barrier()",
            ],
        }
        for name, command in programs.items():
            bare = 1e3 * np.median(bare_periods(tools / "mpiexec", command, 2, 20))
            ours = 1e3 * np.median(sweep_periods(command, 2, 21))
            print(
                f"{name:8}bare {bare:.0f} ms, in a sweep {ours:.0f} ms: {ours - bare:+.0f} ms a run"
            )
        print(f"run: {seconds('run', '--ranks', '2', '--', *programs['C']):.2f} s")
        print(f"doctor: {seconds('doctor'):.2f} s")
        for size in (1000, 10_000):
            print(f"--dry-run of {size:,} points: {planning(size):.2f} s")
            print(f"resuming {size:,} finished runs: {resuming(size):.2f} s")
        if options.runs:
            periods = 1e3 * sweep_periods(programs["C"], 1, options.runs)
            first, last = np.median(periods[:100]), np.median(periods[-100:])
            print(
                f"{options.runs} runs: {first:.0f} ms each in the first 100, {last:.0f} in the last"
            )


if __name__ == "__main__":
    main()

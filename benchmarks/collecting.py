"""The time and memory that it takes to turn a run's raw files into its tables.

    python benchmarks/collecting.py [--large]

Two ranks exchange halos and reduce a number. A larger run is made of copies of their raw files,
in pairs. Each case is collected by a process of its own, with perfkit's modules already loaded.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import perfkit.sweep.collect.trace  # noqa: F401
from perfkit.record.header import FIELDS
from perfkit.record.packing import pack
from perfkit.store.writer import StudyWriter, writing
from perfkit.sweep.collect.raw import RECORD, InterposerFile, offset_of
from perfkit.sweep.collect.run import collect
from perfkit.sweep.launch.files import Launch, Outcome
from perfkit.sweep.plan.options import make_plan
from perfkit.sweep.records import rank_files
from perfkit.sweep.sweep import Sweep

PROGRAM = """
#include <mpi.h>
#include <stdlib.h>
int main(int argc, char **argv) {
  int rank;
  double out[8] = {0}, in[8], sum = 0;
  MPI_Request requests[2];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = atoi(argv[1]); step--;) {
    MPI_Irecv(in, 8, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, 8, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  MPI_Finalize();
}
"""
EVENTS_PER_STEP = 5
CASES = [(2, 18_000, True), (2, 180_000, True), (2000, 180, True), (2000, 180, False)]
LARGE_CASES = [(2, 1_800_000, True), (20_000, 18, True), (20_000, 18, False)]


def recorded(steps, capacity):
    """The raw files of a real run on two ranks."""
    options = {"command": f"./halo {steps}", "ranks": 2, "repeat": 1, "out": "real"}
    options |= {"trace": True, "trace_events": capacity} if capacity else {}
    with mock.patch.object(StudyWriter, "_tidy"):
        Sweep([make_plan(options | {"sample": False})]).run()
    return Path("real/.scratch/000001/raw")


def multiply(source, raw, ranks):
    raw.mkdir()
    originals = sorted(rank_files(source), key=lambda files: files.facts["rank"])
    for first in range(0, ranks, 64):
        (node := Path("node")).mkdir()
        for rank in range(first, min(ranks, first + 64)):
            copy(originals[rank % 2], node / f"copy-{rank}", rank, ranks)
        pack(node, raw / f"{first}.node")
        shutil.rmtree(node)


def copy(files, stem, rank, ranks):
    own = {"rank": rank, "host": f"node{rank // 64}"}
    own |= {"cores": [rank % 64], "physical_cores": [rank % 64]}
    Path(f"{stem}.rank").write_text(f"{files.facts | own}\n")
    ((pid, record),) = files.by_pid("mpi").items()
    parts = {at: record.read(at, 8192) for at in (0, offset_of("total"), offset_of("long_call"))}
    head, events = np.frombuffer(parts[0], np.int64), InterposerFile(record).events()
    long_calls = FIELDS.index("long_calls")
    head[long_calls] = min(head[long_calls], 64)  # as many as were copied
    head[[FIELDS.index("rank"), FIELDS.index("size")]] = rank, ranks
    events["peer"][events["peer"] >= 0] = rank ^ 1
    with open(f"{stem}.{pid}.mpi", "wb") as file:
        file.truncate(RECORD.itemsize)
        for start, content in {**parts, RECORD.itemsize: events}.items():
            file.seek(start)
            file.write(content)


def measure(ranks, capacity):
    with writing(Path("study")) as study:
        number = study.begin_run()
        Path("raw").rename(study.layout.scratch(number) / "raw")
        record = {"run": number, "series": "strong", "ranks": ranks, "nodes": None, "threads": 1}
        launch = Launch(record, [], ".", "", {"PERFKIT_TRACE": str(capacity)})
        start, cpu = time.perf_counter(), time.process_time()
        run, tables = collect(study, launch, Outcome(0, wall_seconds=1, exit_code=0))
        study.finish_run(run, tables)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    assert run.status == "ok" and bool(run.ideal_seconds) == bool(capacity), run
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    events = len(tables["events"]["start"]) if capacity else 0
    print(f"{ranks:>7,} {events:>11,} {seconds:>8.2f} {cpu:>8.2f} {peak:>8,.0f}", flush=True)


def prepare(ranks, steps, capacity):
    multiply(recorded(steps, capacity), Path("raw"), ranks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="ten times as much; it needs 8 GB")
    cases = LARGE_CASES if parser.parse_args().large else CASES
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        subprocess.run(["mpicc", "-xc", "-", "-o", "halo"], input=PROGRAM, text=True, check=True)
        print("  ranks      events  seconds    CPU s  peak MB", flush=True)
        for ranks, steps, traced in cases:
            capacity = traced * (EVENTS_PER_STEP * steps + 10)
            for step, arguments in (
                (prepare, (ranks, steps, capacity)),
                (measure, (ranks, capacity)),
            ):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    process.submit(step, *arguments).result()
            shutil.rmtree("real"), shutil.rmtree("study")


if __name__ == "__main__":
    main()

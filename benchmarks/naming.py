"""The time and memory that it takes to name the samples of a run, and to store its tables.

    python benchmarks/naming.py [--ranks 3600] [-- COMMAND]

The command, by default the Poisson workload, really runs on two ranks. A larger run is made of
copies of their records, so its stacks vary less than a real one's would.
"""

import argparse
import contextlib
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

from perfkit.store.schema import Run
from perfkit.store.writer import writing
from perfkit.sweep.collect.raw import read_ranks
from perfkit.sweep.collect.run import collect, without_garbage_collection
from perfkit.sweep.collect.tables import RunTables
from perfkit.sweep.plan.options import make_plan
from perfkit.sweep.sweep import Sweep


def record(options, kept):
    def keep(study, launch, outcome):
        (file,) = (study.layout.scratch(launch.record["run"]) / "raw").glob("*.node")
        (kept / "1.node").write_bytes(file.read_bytes())
        return collect(study, launch, outcome)

    with mock.patch("perfkit.sweep.storing.collect", keep):
        Sweep([make_plan(options)]).run()


@without_garbage_collection()
def measure(kept, count):
    raw = kept / f"raw{count}"
    raw.mkdir()
    for node in range(count // 2):
        os.link(kept / "1.node", raw / f"{node}.node")
    with writing(kept / f"study{count}") as study:
        run = Run(run=study.begin_run(), series="strong", ranks=count)
        start = time.perf_counter()
        ranks = [replace(rank, number=number) for number, rank in enumerate(read_ranks(raw))]
        tables = RunTables(ranks, 0).columns()
        study.finish_run(run, tables)
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    stacks, rows = (len(tables[name]["stack"]) for name in ("stacks", "samples"))
    print(f"{len(ranks):>7,} {stacks:>8,} {rows:>11,} {seconds:>8.2f} {peak:>8,.0f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=3600)
    parser.add_argument("command", nargs="*")
    given = parser.parse_args()
    program = {"command": given.command} if given.command else {"workload": "poisson"}
    with tempfile.TemporaryDirectory() as scratch:
        options = program | {"ranks": 2, "repeat": 1, "out": f"{scratch}/real"}
        with open(os.devnull, "w") as sink, contextlib.redirect_stderr(sink):
            record(options, Path(scratch))
        print("  ranks   stacks sample rows  seconds  peak MB", flush=True)
        for count in (2, given.ranks):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                process.submit(measure, Path(scratch), count).result()


if __name__ == "__main__":
    main()

"""Seconds to give every instance its own copy: one broadcast against each copying for itself.

    python benchmarks/staging.py [--instances 1 4 8] [--megabytes 128] [--shared DIR] [--local DIR]

The peer is `tar -xzf` or `cp -r`, one process per instance, all at once. Neither side's start-up
of MPI is timed. On one machine the shared folder is served from the page cache, which is the peer's
best case: reading it again costs next to nothing. Times are medians of interleaved rounds.
"""

import argparse
import filecmp
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SAMPLE = 16 << 20  # bytes of one CosmoFlow sample
SMALL = 64 << 10
WITH_PEAK = """
import os, runpy
runpy.run_module("perfkit.ensemble.staging.broadcast", run_name="__main__")
os.write(1, open("/proc/self/status", "rb").read().split(b"VmHWM:")[1].split(b"kB")[0])
"""


def make_data(shared: Path, megabytes: int) -> dict[str, Path]:
    """Counts like CosmoFlow's, which gzip shrinks about five times."""
    random = np.random.default_rng(0)
    sample = random.poisson(random.lognormal(-1, 1, SAMPLE // 2)).astype(np.int16).tobytes()
    for name, size in (("large", SAMPLE), ("small", SMALL)):
        (shared / name).mkdir()
        for index in range((megabytes << 20) // size):
            (shared / name / f"{index:06}").write_bytes(sample[index * size % SAMPLE :][:size])
    subprocess.run(["tar", "-czf", "set.tar.gz", "-C", "large", "."], cwd=shared, check=True)
    return {
        "tar.gz": shared / "set.tar.gz",
        "16 MiB files": shared / "large",
        "64 KiB files": shared / "small",
    }


def broadcast(source: Path, root: Path, instances: int) -> tuple[float, int, int]:
    """Seconds, bytes read from shared storage, and the largest process's peak bytes."""
    report = root / "report.json"
    settings = {"sources": {"data": [str(source)]}, "root": str(root), "report": str(report)}
    launch = ["mpiexec", "--oversubscribe", "--bind-to", "none", "-n", str(instances)]
    program = [sys.executable, "-c", WITH_PEAK, json.dumps(settings)]
    environment = {"OMPI_MCA_mpi_yield_when_idle": "1", "OMPI_MCA_pml": "ob1", **os.environ}
    done = subprocess.run([*launch, *program], env=environment, check=True, stdout=subprocess.PIPE)
    measured = json.loads(report.read_text())
    assert not any(measured["problems"])
    return measured["seconds"], measured["bytes"], 1024 * max(map(int, done.stdout.split()))


def each_for_itself(source: Path, root: Path, instances: int) -> float:
    folders = [root / str(instance) / "data" for instance in range(instances)]
    for folder in folders:
        folder.mkdir(parents=True)
    copy = ["cp", "-r", f"{source}/."] if source.is_dir() else ["tar", "-xzf", source, "-C"]
    start = time.monotonic()
    processes = [subprocess.Popen([*copy, folder]) for folder in folders]
    assert not any(process.wait() for process in processes)
    return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, nargs="+", default=[1, 4, 8])
    parser.add_argument("--megabytes", type=int, default=128)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--shared")
    parser.add_argument("--local")
    given = parser.parse_args()
    print("| Data | Instances | Broadcast, s | Each for itself, s | Ratio | MB read | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with (
        tempfile.TemporaryDirectory(dir=given.shared) as shared,
        tempfile.TemporaryDirectory(dir=given.local) as local,
    ):
        root = Path(local, "copies")
        for name, source in make_data(Path(shared), given.megabytes).items():
            original = source if source.is_dir() else source.with_name("large")
            for instances in given.instances:
                ours, theirs = [], []
                for _ in range(given.repeat):
                    root.mkdir()
                    seconds, read, peak = broadcast(source, root, instances)
                    ours.append(seconds)
                    files, copy = os.listdir(original), root / str(instances - 1) / "data"
                    assert filecmp.cmpfiles(original, copy, files, shallow=False)[0] == files
                    shutil.rmtree(root)
                    theirs.append(each_for_itself(source, root, instances))
                    shutil.rmtree(root)
                one, other = statistics.median(ours), statistics.median(theirs)
                print(
                    f"| {name} | {instances} | {one:.2f} | {other:.2f} | {other / one:.2f} "
                    f"| {read / 1e6:.0f} against {instances * read / 1e6:,.0f} "
                    f"| {peak / 1e6:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()

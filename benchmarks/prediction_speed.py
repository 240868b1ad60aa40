"""Wall time of `perfkit fit` and of the `extrap` command, on one series and on 1,000.

    python -m venv peer && peer/bin/pip install extrap==4.2.5
    python benchmarks/prediction_speed.py --python peer/bin/python

Each series has six rank counts and three runs with 3% noise. Each tool reads its own format, fits
with its default settings and prints every model; perfkit also predicts two counts with intervals.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

RANKS = 2 ** np.arange(1, 7)


def write_inputs(folder: Path, count: int) -> tuple[Path, Path]:
    random = np.random.default_rng(0)
    table, text = ["series,ranks,seconds"], ["PARAMETER p", f"POINTS {' '.join(map(str, RANKS))}"]
    for series in range(count):
        serial, shared, contention = random.uniform([0, 50, 0], [5, 500, 1])
        law = serial + shared / RANKS + contention * np.log2(RANKS)
        text += [f"REGION s{series}", "METRIC time"]
        for ranks, runs in zip(RANKS, (law * random.lognormal(0, 0.03, (3, 6))).T, strict=True):
            table += [f"s{series},{ranks},{seconds:.6g}" for seconds in runs]
            text.append("DATA " + " ".join(f"{seconds:.6g}" for seconds in runs))
    paths = folder / "timings.csv", folder / "timings.txt"
    for path, lines in zip(paths, (table, text), strict=True):
        path.write_text("\n".join(lines) + "\n")
    return paths


def wall_seconds(command: list) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", type=Path, required=True, help="a Python that has Extra-P")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    perfkit, extrap = Path(sys.executable).with_name("perfkit"), options.python.with_name("extrap")
    with tempfile.TemporaryDirectory() as folder:
        for count, rounds in ((1, 3 * options.rounds), (1000, options.rounds)):
            table, text = write_inputs(Path(folder), count)
            ours = [perfkit, "fit", table, "--predict", "128,256"]
            commands = {
                "extrap": [extrap, "--text", text, "--print", "functions"],
                "perfkit fit": ours,
                "perfkit fit --json": [*ours, "--json"],
            }
            times = [[wall_seconds(c) for c in commands.values()] for _ in range(rounds)]
            medians = [statistics.median(column) for column in zip(*times, strict=True)]
            for name, seconds in zip(commands, medians, strict=True):
                print(f"{count:5} series  {name:19} {seconds:6.2f} s  {medians[0] / seconds:5.1f}x")


if __name__ == "__main__":
    main()

"""Times `perfkit show` on a folder of logs, beside `grep` for the same line.

python benchmarks/logs.py [--logs 1000] [--megabytes 1]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The start of a log, a line that fills it, its end, and the options that it needs.
PROGRAMS = {
    "LAMMPS": (
        "LAMMPS (2 Aug 2023)\nPer MPI rank memory allocation (min/avg/max) = 3 | 3 | 3 Mbytes\n",
        "{step:8}   1.6471   -4.7509   0   -2.2803   5.8805\n",
        "Loop time of {seconds} on {ranks} procs for 1000 steps with 4000 atoms\n"
        "99.0% CPU use with {ranks} MPI tasks x 1 OpenMP threads\n"
        "MPI task timing breakdown:\nSection |  min time  |  avg time  |  max time\n-----\n"
        "Pair    | 1.0 | 1.1 | 1.2 | 0.1 | 50\nComm    | 0.1 | 0.2 | 0.3 | 0.1 | 10\n",
        [],
    ),
    "OpenFOAM": (
        "Build  : 11\nExec   : icoFoam -parallel\nnProcs : {ranks}\n",
        "Time = {step}\nGAMG:  Solving for p, Initial residual = 0.01, No Iterations 4\n"
        "ExecutionTime = 0.5 s  ClockTime = 1 s\n",
        "ExecutionTime = {seconds} s  ClockTime = {seconds:.0f} s\n\nEnd\n",
        [],
    ),
    "Any program": (
        "Running on {ranks} ranks\n",
        "step {step}: residual 1.2e-05, elapsed so far 0.5\n",
        "  Total time: {seconds} s\n",
        ["--time-regex", r"^\s*Total time: (\S+)", "--ranks-regex", r"(\d+) ranks"],
    ),
}


def fastest(command: list[str]) -> float:
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        subprocess.run(command, capture_output=True, check=True)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--logs", type=int, default=1000)
    parser.add_argument("--megabytes", type=float, default=1)
    options = parser.parse_args()
    print("| Logs | `perfkit show` | `grep -r` |\n|---|--:|--:|")
    for name, (start, line, end, more) in PROGRAMS.items():
        steps = int(options.megabytes * 1e6 / len(line.format(step=10_000)))
        body = "".join(line.format(step=step) for step in range(steps))
        with tempfile.TemporaryDirectory() as folder:
            for number in range(options.logs):
                ranks = 2 ** (number % 8)
                run = {"ranks": ranks, "seconds": 5 + 1000 / ranks + number / 1000}
                text = start.format(**run) + body + end.format(**run)
                Path(folder, f"job{number}.log").write_text(text)
            ours = fastest([sys.executable, "-m", "perfkit", "show", folder, *more])
            grep = fastest(["grep", "-r", "-c", end.split("{")[0], folder])
        print(f"| {name} | {ours:.1f} s | {grep:.1f} s |", flush=True)


if __name__ == "__main__":
    main()

"""Time and memory of the commands and Python functions that read a source, as it grows ten times.

    python benchmarks/interfaces.py FOLDER [--input NAME] [--call TEXT] [--cpu]

Inputs are generated in FOLDER and kept for the next time. The small study has 3 series of 5 points,
3 repeats, 20 regions and up to 32 ranks; each other input grows along one axis. A command is a
whole process, with its output piped away. A function is timed on a study that has just been loaded,
with nothing cached. Each is run once, and left out where the input has nothing for it.
"""

import argparse
import subprocess
import sys
import time
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from interfaces_inputs import write_study, write_table

import perfkit

# For each input, what grows and its smaller size.
INPUTS = {
    "small": (partial(write_study, stacks=300), "series", 3),
    "table-series": (write_table, "series", 1000),
    "table-points": (write_table, "points", 100),
    "table-repeats": (write_table, "repeats", 1000),
    "regions": (write_study, "regions", 300),
    "ranks": (partial(write_study, series=1, regions=50), "ranks", 3600),
    "exchanges": (write_study, "exchanges", 1000),
    "stacks": (partial(write_study, series=1, ranks=3600), "stacks", 5000),
    "metrics": (write_study, "metrics", 10),
    "threads": (partial(write_study, ranks=1), "threads", 6),
    "layouts": (partial(write_study, series=1), "threads", 4),
}
HISTORY = 20
ADVICE = {"efficiency": 0.5, "runs": 50, "machine": 100_000, "deadline": 3600}
COMMANDS = [
    *(f"show OLD{option}" for option in ["", " --all", " --json", " --csv", " --latex"]),
    *(f"show OLD {option}" for option in ["--extrap", "--speedscope", "--region kernel0"]),
    "show OLD --region driver7",
    "fit OLD",
    "fit OLD --json",
    "fit OLD --size n=5000",
    "fit OLD " + " ".join(f"--{name} {value}" for name, value in ADVICE.items()),
    "compare OLD NEW",
    "compare OLD NEW --json",
    "compare HISTORY",
    "report OLD -o PAGE",
    "report OLD NEW -o PAGE",
    "report HISTORY -o PAGE",
]
FUNCTIONS = {
    "repr(Study)": repr,
    "Study.timings": lambda study: study.timings,
    "Study.functions": lambda study: study.functions,
    "Study.scaling()": lambda study: study.scaling(),
    "Study.scaling(region)": lambda study: study.scaling(region="kernel0"),
    "Study.efficiencies()": lambda study: study.efficiencies(),
    "Study.diagnose()": lambda study: study.diagnose(),
    "Study.call_tree()": lambda study: study.call_tree(),
    "Study.layouts()": lambda study: study.layouts(),
    "Study.metrics()": lambda study: study.metrics(),
    "Study.what_if()": lambda study: study.what_if("generic"),
    "Fit.predict()": lambda study: perfkit.fit(study).predict([50_000, 100_000]),
    "Fit.predict_parts()": lambda study: perfkit.fit(study).predict_parts([50_000, 100_000]),
}
# The kernel counts a parent's memory in its child's peak, so the parent has to be small.
MEASURE = """import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, wall, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)"""


def time_command(command, cpu, old, new):
    sources = {"OLD": [old], "NEW": [new], "HISTORY": [old, new] * (HISTORY // 2)}
    sources["PAGE"] = [old.with_name("report.html")]
    words = [part for word in command.split() for part in sources.get(word, [word])]
    launch = [sys.executable, "-c", MEASURE, sys.executable, "-m", "perfkit", *words]
    done = subprocess.run(launch, capture_output=True, text=True, check=True)
    assert "Traceback" not in done.stderr, done.stderr
    status, wall, used, megabytes = map(float, done.stdout.split())
    return "" if status == 2 else f"{used if cpu else wall:6.2f} s {megabytes:5.0f} MB"


def time_function(name, cpu, old, _):
    study, clock = perfkit.load(old), time.process_time if cpu else time.perf_counter
    start = clock()
    try:
        FUNCTIONS[name](study)
    except perfkit.PerfkitError:
        return ""
    return f"{clock() - start:6.2f} s"


def generated(folder, name, size):
    """Two inputs that differ only in their noise."""
    write, axis, _ = INPUTS[name]
    suffix = ".csv" if write is write_table else ""
    paths = [folder / f"{name}-{size}-{seed}{suffix}" for seed in (0, 1)]
    for seed, path in enumerate(paths):
        if not path.exists():
            write(path, seed, **{axis: size})
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--input", choices=INPUTS, action="append")
    parser.add_argument("--call", action="append", help="only calls that match, as in 'show*'")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    timers = dict.fromkeys(COMMANDS, time_command) | dict.fromkeys(FUNCTIONS, time_function)
    for name in options.input or INPUTS:
        _, axis, size = INPUTS[name]
        print(f"{name}: {size:,} and {10 * size:,} {axis}", flush=True)
        pairs = [generated(options.folder, name, n) for n in (size, 10 * size)]
        for call, timer in timers.items():
            if any(fnmatch(call, pattern) for pattern in options.call or ["*"]):
                cells = [timer(call, options.cpu, *pair).ljust(20) for pair in pairs]
                print(f"  {call[:28]:28}", *cells, flush=True)


if __name__ == "__main__":
    main()

"""Wall time of `show`, `fit`, `compare` and the Python functions, as each size grows ten times.

    python benchmarks/interfaces.py FOLDER [--only commands|functions] [--input NAME]

Inputs are generated in FOLDER and kept for the next time. A command is a whole process, with its
output piped away. A function is timed on a study that has just been loaded, with nothing cached.
Cells are empty where an input has nothing for a call, and `exchanges` are those of a trace.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
from interfaces_inputs import write_study, write_table

import perfkit

# For each input, what grows and its smaller size.
INPUTS = {
    "table: series": (write_table, "series", 1000),
    "table: points": (write_table, "points", 100),
    "table: repeats": (write_table, "repeats", 1000),
    "study: series": (write_study, "series", 10),
    "study: regions": (write_study, "regions", 300),
    "study: ranks": (partial(write_study, series=1, regions=50), "ranks", 3600),
    "study: exchanges": (write_study, "exchanges", 1000),
}
ADVICE = {"efficiency": 0.5, "runs": 50, "machine": 100_000, "deadline": 3600}
COMMANDS = [
    "show",
    "show --json",
    "show --csv",
    "show --region kernel0",
    "fit",
    "fit --json",
    "fit --csv",
    "fit --size n=5000",
    "fit " + " ".join(f"--{name} {value}" for name, value in ADVICE.items()),
    "compare",
    "compare --json",
]
OF_STUDY = {
    "repr(Study)": repr,
    "Study.timings": lambda study: study.timings,
    "Study.table('mpi')": lambda study: study.table("mpi"),
    "Study.run_regions": lambda study: study.run_regions,
    "Study.regions": lambda study: study.regions,
    "Study.scaling()": lambda study: study.scaling(),
    "Study.scaling(region)": lambda study: study.scaling(region="kernel0"),
    "Study.efficiencies()": lambda study: study.efficiencies(),
    "Study.diagnose()": lambda study: study.diagnose(),
    "Study.what_if()": lambda study: study.what_if("generic"),
    "perfkit.fit": perfkit.fit,
    "perfkit.fit(size)": lambda study: perfkit.fit(study, size={"n": 5000}),
}
OF_FIT = {
    "Fit.formulas": lambda fit: fit.formulas,
    "Fit.sentences": lambda fit: fit.sentences,
    "Fit.predict()": lambda fit: fit.predict([50_000, 100_000]),
    "Fit.predict_parts()": lambda fit: fit.predict_parts([50_000, 100_000]),
    "Fit.advice(), all series": lambda fit: [fit.advice(name, **ADVICE) for name in fit.models],
}


def timed(function, *arguments):
    """None where the input has nothing for it, as a table has no region."""
    start = time.perf_counter()
    try:
        function(*arguments)
    except perfkit.PerfkitError:
        return None
    return time.perf_counter() - start


def time_functions(before, _):
    yield "perfkit.load", timed(perfkit.load, before)
    study = perfkit.load(before)
    for name, function in OF_STUDY.items():
        yield name, timed(function, perfkit.Study(study.source.only(study.runs["run"])))
    for name, function in OF_FIT.items():
        yield name, timed(function, perfkit.fit(study))


def time_commands(before, after):
    def run(name, *options):
        sources = [before, after] if name == "compare" else [before]
        command = [sys.executable, "-m", "perfkit", name, *sources, *options]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 2:
            raise perfkit.PerfkitError(done.stderr)
        assert done.stdout, done.stderr

    return ((command, timed(run, *command.split())) for command in COMMANDS)


def generated(folder, write, axis, size):
    """Two inputs that differ only in their noise."""
    paths = [folder / f"{axis}-{size}-{seed}" for seed in (0, 1)]
    paths = [path.with_suffix(".csv") for path in paths] if write is write_table else paths
    for seed, path in enumerate(paths):
        if not path.exists():
            write(path, seed, **{axis: size})
    return paths


def main() -> None:
    timers = {"commands": time_commands, "functions": time_functions}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=timers)
    parser.add_argument("--input", choices=INPUTS, action="append")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)

    small = generated(options.folder, write_study, "series", 3)
    columns = {"small study": [small]}
    for name in options.input or INPUTS:
        write, axis, size = INPUTS[name]
        pairs = [generated(options.folder, write, axis, n) for n in (size, 10 * size)]
        columns[f"{name} {size:,} / {10 * size:,}"] = pairs
    list(time_functions(*small))  # the first calls import what they need

    cells = {}
    for column, pairs in columns.items():
        for timer in [timers[options.only]] if options.only else timers.values():
            for rows in zip(*(list(timer(*pair)) for pair in pairs), strict=True):
                times = [f"{seconds:.2f}" for _, seconds in rows if seconds is not None]
                cells.setdefault(column, {})[rows[0][0]] = " / ".join(times)
    print(pd.DataFrame(cells).to_string())


if __name__ == "__main__":
    main()

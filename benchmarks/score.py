"""Runs `perfkit score` beside the result summarizer of mlperf_logging, on the same logs.

    python -m venv /tmp/mlperf && /tmp/mlperf/bin/pip install mlperf-logging
    python benchmarks/score.py LOG_DIR --peer-python /tmp/mlperf/bin/python

LOG_DIR holds one weak-scaling CosmoFlow result of MLPerf HPC v1.0, such as
Fujitsu+RIKEN/results/fugaku_82944xA64FX_tensorflow_closed/weak/cosmoflow in
github.com/mlcommons/hpc_results_v1.0. The summarizer reads only the logs that were submitted;
perfkit also reads those in pruned_results/, and chooses among them. The summarizer also checks
each log's compliance, so the two times are of different work.
"""

import argparse
import csv
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The summarizer wants a description of the system. None of it enters the score.
SYSTEM = {
    **dict.fromkeys(["submitter", "system_name", "framework", "host_processor_model_name"], "any"),
    **dict.fromkeys(["number_of_nodes", "host_processors_per_node"], "1"),
    **dict.fromkeys(["accelerator_model_name", "hw_notes", "sw_notes"], ""),
    "host_processor_core_count": "1",
    "accelerators_per_node": "0",
    "division": "closed",
    "status": "onprem",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("logs", type=Path)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch, "submitter")
        logs = shutil.copytree(options.logs, package / "results/system/weak/cosmoflow")
        (package / "systems").mkdir()
        (package / "systems/system.json").write_text(json.dumps(SYSTEM))
        summarizer = ["-m", "mlperf_logging.result_summarizer", package, "hpc", "1.0.0"]
        commands = {
            "perfkit": [sys.executable, "-m", "perfkit", "score", logs, "--json"],
            "mlperf_logging": [options.peer_python, *summarizer, "--csv", "summary.csv"],
        }
        seconds: dict[str, list[float]] = {name: [] for name in commands}
        output = {}
        for _ in range(options.repeat):
            for name, command in commands.items():
                start = time.perf_counter()
                done = subprocess.run(command, cwd=scratch, capture_output=True, check=True)
                seconds[name].append(time.perf_counter() - start)
                output[name] = done.stdout
        ours = json.loads(output["perfkit"])
        tables = Path(scratch, "summary.csv").read_text().splitlines()
        theirs = next(csv.DictReader(tables[1:]))  # below an empty table of strong scaling

    scores = {
        "perfkit": (ours["models"], ours["minutes"]),
        "mlperf_logging": [
            float(theirs[f"cosmoflow:{key}"]) for key in ("number_of_models", "time_to_train_all")
        ],
    }
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, (models, minutes) in scores.items():
        print(f"{name:15} {medians[name]:6.2f} s   {models:.0f} models in {minutes:.2f} minutes")


if __name__ == "__main__":
    main()

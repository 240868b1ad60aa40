"""The program that each rank of a workload runs: `python -m perfkit.record.workload SETTINGS`.

A workload is a dataclass in the entry point group `perfkit.workloads`. Its fields are its
parameters, and `run(job)` is its work. It may also have `check(ranks, weak)`, which a sweep calls
before anything starts; `requires`, the modules that it imports; and `extra`, the extra of
perfkit that installs them.
"""

import json
import os
import sys
import traceback
from pathlib import Path
from pkgutil import resolve_name

from perfkit.errors import PerfkitError
from perfkit.record.job import Job


def main(settings: str) -> None:
    given = json.loads(settings)
    job = Job(
        folder=Path(os.environ.get("PERFKIT_RESULTS", ".")),
        seed=int(os.environ.get("PERFKIT_SEED", 0)),
        weak=given.get("weak", False),
        timed=given.get("timed", False),
    )
    try:
        resolve_name(given["workload"])(**given["parameters"]).run(job)
        return
    except PerfkitError as error:
        print(f"error: {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)  # an orderly exit would wait in MPI_Finalize for ranks that wait for this one


if __name__ == "__main__":
    main(sys.argv[1])

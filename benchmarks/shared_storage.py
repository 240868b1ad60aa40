"""How often the ranks of one node name a path on shared storage, counted with strace.

    python benchmarks/shared_storage.py

A shell loop stands in for srun on one node of a job. Python, perfkit and the study count as shared
storage. Each rank runs `sleep`.
"""

import os
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import perfkit
from perfkit.sweep.launch import supervisor
from perfkit.sweep.plan.options import make_plan
from perfkit.sweep.sweep import Sweep

LAUNCHER = """
ranks=$1; shift
for rank in $(seq 0 $((ranks - 1))); do
    SLURM_PROCID=$rank SLURM_LOCALID=$rank SLURM_STEP_TASKS_PER_NODE=$ranks "$@" &
done
wait
"""
SHARED = (sys.prefix, str(Path(perfkit.__file__).parent))


def count(ranks, local_copy):
    line = f"strace -f -qq -e trace=%file -o {ranks}.calls sh launcher.sh {{ranks}}"
    options = {"command": ["/bin/sleep", "3"], "ranks": ranks, "repeat": 1}
    plan = make_plan({**options, "mpiexec": line, "out": tempfile.mkdtemp(dir=".")})
    with mock.patch.object(supervisor, "MANY_RANKS", 1 if local_copy else ranks + 1):
        [run] = Sweep([replace(plan, for_result=True)]).run()
    assert run.status == "ok", run.cause
    first_paths = re.findall(
        r'^\d+ +\w+\((?:AT_FDCWD, )?"(.*?)"', Path(f"{ranks}.calls").read_text(), re.M
    )
    return sum(path.startswith((*SHARED, os.getcwd())) for path in first_paths)


def main():
    os.environ.update(
        SLURM_JOB_ID="1", SLURM_CONF=os.devnull, PATH=f"/usr/bin:{os.environ['PATH']}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("launcher.sh").write_text(LAUNCHER)
        for local_copy in (False, True):
            few, many = count(8, local_copy), count(40, local_copy)
            each = (many - few) / 32
            where = "from the node's copy" if local_copy else "from shared storage"
            print(f"Python {where}: {each:.1f} calls a rank, and {few - 8 * each:.0f} a node")


if __name__ == "__main__":
    main()

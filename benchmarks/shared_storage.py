"""How often the ranks of one node name a path on shared storage, counted with strace.

    python benchmarks/shared_storage.py

A shell loop stands in for srun on one node of a job. perfkit, its Python and the study count as
shared storage. Each rank sleeps, in the system's Perl or Python. `getcwd` is left out,
since the kernel answers it from memory.
"""

import os
import re
import sys
import tempfile
from dataclasses import replace
from itertools import product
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
PROGRAMS = {  # one that never names its rank would fail as separate copies
    "not Python": ["/usr/bin/perl", "-e", "sleep 3", "SLURM_PROCID"],
    "Python": [
        "/usr/bin/python3",
        "-P",
        "-c",
        "import os, time; os.getenv('SLURM_PROCID'); time.sleep(3)",
    ],
}
SHARED = (sys.prefix, str(Path(perfkit.__file__).parent))


def count(command, ranks, local_copy):
    line = f"strace -f -qq -e trace=%file -o {ranks}.calls sh launcher.sh {{ranks}}"
    options = {"command": command, "ranks": ranks, "repeat": 1}
    plan = make_plan({**options, "mpiexec": line, "out": tempfile.mkdtemp(dir=".")})
    with mock.patch.object(supervisor, "MANY_RANKS", 1 if local_copy else ranks + 1):
        [run] = Sweep([replace(plan, for_result=True)]).run()
    assert run.status == "ok", run.cause
    first_paths = re.findall(
        r'^\d+ +(?!getcwd|symlink)\w+\((?:AT_FDCWD, )?"(.*?)"',
        Path(f"{ranks}.calls").read_text(),
        re.M,
    )
    return sum(path.startswith((*SHARED, os.getcwd())) for path in first_paths)


def main():
    os.environ.update(
        SLURM_JOB_ID="1", SLURM_CONF=os.devnull, PATH=f"/usr/bin:{os.environ['PATH']}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("launcher.sh").write_text(LAUNCHER)
        for (name, command), local_copy in product(PROGRAMS.items(), (False, True)):
            count(command, 1, local_copy)  # which fills caches
            few, many = count(command, 8, local_copy), count(command, 40, local_copy)
            each = (many - few) / 32
            where = "with the node's copy" if local_copy else "without it"
            print(f"{name}, {where}: {each:.1f} calls a rank, and {few - 8 * each:.0f} a node")


if __name__ == "__main__":
    main()

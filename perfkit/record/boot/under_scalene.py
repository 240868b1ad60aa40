"""Runs a rank's Python program under Scalene: `python under_scalene.py cpu|memory PROGRAM...`."""

import os
import runpy
import sys
from importlib.util import find_spec


def main(mode: str, *program: str) -> None:
    if not find_spec("scalene"):
        sys.exit(f"Scalene is missing. Install it with: {sys.executable} -m pip install scalene")
    folder = os.environ.get("PERFKIT_SOURCE_FOLDER") or os.getcwd()
    if program[0] == "-m":  # Scalene takes a script, which is this file again
        program = (__file__, "module", *program[1:])
    else:
        folder = os.path.commonpath([folder, os.path.dirname(os.path.realpath(program[0]))])
    options = [
        *(
            "--memory" if mode == "memory" else "--cpu-only",
            "--no-stacks",
        ),  # with stacks, runs hang
        *(
            "--program-path",
            folder,
            "--profile-exclude",
            os.path.dirname(os.path.dirname(__file__)),
        ),
        *("-o", os.environ["PERFKIT_RECORD"] + ".scalene.json"),
    ]
    scalene = [sys.executable, "-m", "scalene", "run", *options, program[0], "---", *program[1:]]
    os.execv(sys.executable, scalene)


if __name__ == "__main__":
    if sys.argv[1] == "module":
        sys.path[0], sys.argv = os.getcwd(), sys.argv[2:]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        main(*sys.argv[1:])

"""Runs a rank's Python program under Scalene: `python under_scalene.py cpu|memory PROGRAM...`."""

import os
import runpy
import subprocess
import sys
import time
from importlib.util import find_spec
from typing import Any

STEM = os.environ["PERFKIT_RECORD"]


class KeepingFiles(subprocess.Popen[bytes]):
    """Scalene starts itself anew with all files closed, and MPICH's launcher speaks through one."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["close_fds"] = False
        super().__init__(*arguments, **options)


def start_scalene(mode: str, *program: str) -> None:
    if not find_spec("scalene"):
        sys.exit(f"Scalene is missing. Install it with: {sys.executable} -m pip install scalene")
    folder = os.environ.get("PERFKIT_SOURCE_FOLDER") or os.getcwd()
    if program[0] != "-m" and not os.path.realpath(program[0]).startswith(folder + os.sep):
        folder = os.path.dirname(os.path.realpath(program[0]))
    options = [
        *("--memory" if mode == "memory" else "--cpu-only", "--no-stacks"),  # stacks can hang it
        *(
            "--program-path",
            folder,
            "--profile-exclude",
            os.path.dirname(os.path.dirname(__file__)),
        ),
        *("-o", f"{STEM}.scalene.json"),
    ]
    sys.argv = ["scalene", "run", *options, __file__, "---", "inside", *program]
    subprocess.Popen = KeepingFiles  # type: ignore[misc, assignment]
    runpy.run_module("scalene", run_name="__main__", alter_sys=True)


def run_program(*program: str) -> None:
    """Scalene gives shares, and its elapsed time includes its own start: so time the program."""
    start = time.monotonic()
    try:
        if program[0] == "-m":
            sys.path[0], sys.argv = os.getcwd(), list(program[1:])
            runpy.run_module(program[1], run_name="__main__", alter_sys=True)
        else:
            sys.path[0], sys.argv = os.path.dirname(os.path.realpath(program[0])), list(program)
            runpy.run_path(os.path.realpath(program[0]), run_name="__main__")
    finally:
        with open(f"{STEM}.seconds", "w") as file:
            file.write(str(time.monotonic() - start))


if __name__ == "__main__":
    if sys.argv[1] == "inside":
        run_program(*sys.argv[2:])
    else:
        start_scalene(*sys.argv[1:])

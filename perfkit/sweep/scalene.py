"""The extra run under Scalene: its command, and its ranks' profiles merged by line."""

import json
import linecache
import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from perfkit import record
from perfkit.errors import PerfkitError
from perfkit.extras import how_to_add
from perfkit.sweep.records import rank_files

RUNNER = str(Path(record.__file__).with_name("boot") / "under_scalene.py")
SHARES = ("n_cpu_percent_python", "n_cpu_percent_c", "n_sys_percent")


def under_scalene(command: Sequence[str], *, memory: bool) -> list[str]:
    python = re.fullmatch(r"python[\d.]*", os.path.basename(command[0]))
    program = [word for index, word in enumerate(command[1:], 1) if not _is_switch(command, index)]
    if not python or not program or (program[0].startswith("-") and program[0] != "-m"):
        raise PerfkitError(
            "Scalene profiles `python script.py` or `python -m module`. "
            "Write the command that way, or leave out --scalene."
        )
    return [command[0], RUNNER, "memory" if memory else "cpu", *program]


def require_scalene(python: str) -> None:
    """Only perfkit's own Python can be asked beforehand. Environments may share an executable."""
    found, own = Path(shutil.which(python) or python).absolute(), Path(sys.executable)
    is_own = found.resolve() == own.resolve() and found.parent.resolve() == own.parent.resolve()
    if is_own and not find_spec("scalene"):
        raise PerfkitError(f"--scalene needs Scalene. {how_to_add('scalene')}")


def merged_lines(raw: Path, ranks: int) -> list[tuple[Any, ...]]:
    """Rows of `lines`: mean seconds over ranks, and the largest peak of memory."""
    seconds: dict[tuple[str, int], Any] = defaultdict(lambda: np.zeros(len(SHARES)))
    peaks: dict[tuple[str, int], int] = {}
    for files in rank_files(raw):
        written = files.files.get("scalene.json")
        profile = json.loads((written and written.read()) or "{}")
        elapsed = float(files.files["seconds"].read()) if profile else 0
        for file, content in profile.get("files", {}).items():
            for line in content["lines"] if os.path.isfile(file) and file != RUNNER else ():
                place, shares = (file, line["lineno"]), np.array([line[s] for s in SHARES])
                if shares.any() or line["n_peak_mb"]:
                    seconds[place] += shares / 100 * elapsed / ranks
                if profile["memory"]:
                    peaks[place] = max(peaks.get(place, 0), round(line["n_peak_mb"] * 2**20))
    if not seconds:
        raise PerfkitError("Scalene took no samples. Give it a run of a second or more.")
    return [
        (*place, linecache.getline(*place).strip(), *spent, peaks.get(place))
        for place, spent in seconds.items()
    ]


def _is_switch(command: Sequence[str], index: int) -> bool:
    """Whether a word is one of the interpreter's leading options, such as -u."""
    return all(re.fullmatch(r"-[uBOqs]+", word) for word in command[1 : index + 1])

"""The extra run under Scalene: its command, and its ranks' profiles merged by line."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perfkit import record
from perfkit.errors import PerfkitError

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


def merged_lines(raw: Path, ranks: int) -> list[tuple[Any, ...]]:
    """Rows of `lines`: mean seconds over ranks, and the largest peak of memory."""
    profiles = sorted(raw.glob("*.scalene.json"))
    if not profiles:
        raise PerfkitError("Scalene took no samples. Give it a run of a second or more.")
    lines: dict[tuple[str, int, str], list[Any]] = {}
    for profile in (json.loads(path.read_bytes() or "{}") for path in profiles):
        for file, content in profile.get("files", {}).items():
            for line in content["lines"]:
                seconds = [
                    line[share] / 100 * profile["elapsed_time_sec"] / ranks for share in SHARES
                ]
                peak = round(line["n_peak_mb"] * 2**20) if profile.get("memory") else None
                if any(seconds) or peak:
                    key = (file, line["lineno"], line["line"].strip())
                    *before, most = lines.get(key, [0, 0, 0, peak])
                    lines[key] = [
                        *map(sum, zip(before, seconds, strict=True)),
                        (peak and max(peak, most)) or most,
                    ]
    return [(*key, *amounts) for key, amounts in lines.items()]


def _is_switch(command: Sequence[str], index: int) -> bool:
    """Whether a word is one of the interpreter's leading options, such as -u."""
    return all(re.fullmatch(r"-[uBOqs]+", word) for word in command[1 : index + 1])

"""Runs every check in on_ranks/ in one launch per rank count, and reports each as a test."""

import json
import re
from functools import cache
from pathlib import Path

import pytest
from support import mpi_python

FOLDER = Path(__file__).parent / "on_ranks"
CHECKS = [
    f"{file.stem}.{name}"
    for file in sorted(FOLDER.glob("*.py"))
    for name in re.findall(r"^def (check_\w+)", file.read_text(encoding="utf-8"), re.MULTILINE)
]


@cache
def launch(ranks):
    return mpi_python(ranks, FOLDER, *CHECKS, status=None)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_on_ranks(ranks, check):
    done = launch(ranks)
    outcomes = dict(json.loads(line) for line in done.stdout.splitlines() if line.startswith('["'))
    assert outcomes.get(check) == "passed", done.stderr

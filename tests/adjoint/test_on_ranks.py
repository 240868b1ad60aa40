"""Runs every check in on_ranks/ in one launch per rank count, and reports each as a test."""

import json
import re
import sys
from functools import cache
from pathlib import Path

import pytest
from support import PROJECT, execute, mpi_python, unavailable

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
@pytest.mark.parametrize(
    "ranks", [3, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 4))]
)
def test_on_ranks(ranks, check):
    done = launch(ranks)
    outcomes = dict(json.loads(line) for line in done.stdout.splitlines() if line.startswith('["'))
    assert outcomes.get(check) == "passed", done.stderr


@pytest.mark.slow
def test_on_the_oldest_jax(tmp_path):
    """`.ci/jax-versions` runs everything on every release."""
    oldest = re.search(r'"jax>=([\d.]+)"', (PROJECT / "pyproject.toml").read_text("utf-8"))[1]
    install = "uv", "pip", "install", "--python", sys.executable, "--no-deps", "--target", tmp_path
    if execute(*install, f"jax=={oldest}", f"jaxlib=={oldest}", status=None).returncode:
        unavailable(f"JAX {oldest} could not be installed")
    environment = {"PYTHONPATH": str(tmp_path)}
    version = execute(sys.executable, "-c", "import jax; print(jax.__version__)", env=environment)
    assert version.stdout.startswith(oldest)
    done = mpi_python(2, FOLDER, *CHECKS, env=environment)
    assert done.stdout.count('"passed"') == len(CHECKS)

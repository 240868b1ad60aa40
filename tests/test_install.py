"""perfkit as pip installs it, away from the checkout."""

import json
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support import PROJECT, compiled, execute

SWEEP = ["sweep", "--ranks", "1,2", "--repeat", "1"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree."""
    copy = tmp_path_factory.mktemp("repository")
    listed = execute("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=PROJECT)
    for name in listed.stdout.splitlines():
        if (PROJECT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, copy / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "copy"]):
        execute("git", *command, cwd=copy)
    return copy


def test_the_wheel_is_whole_and_sweeps_poisson(here, repository):
    execute("uv", "build", "--wheel", "--out-dir", here, repository)
    (wheel,) = here.glob("*.whl")
    tracked = execute("git", "ls-files", "perfkit", "workloads", "dashboards", cwd=repository)
    wanted = {f"perfkit/{name.removeprefix('perfkit/')}" for name in tracked.stdout.split()}
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())

    # PETSc with Hypre is not on PyPI, so this environment borrows the libraries of ours.
    execute("uv", "venv", "--python", sys.executable, "venv")
    execute("uv", "pip", "install", "--python", "venv", "--no-deps", wheel)
    (site,) = here.glob("venv/lib/*/site-packages")
    (site / "borrowed.pth").write_text(str(Path(pytest.__file__).parent.parent))
    execute("venv/bin/perfkit", *SWEEP, "poisson", "--set", "grid=40", "--set", "steps=2")
    shown = execute("venv/bin/perfkit", "show", "runs/poisson", "--json")
    points = json.loads(shown.stdout)["points"]
    assert points[1]["breakdown"]["communication"] > 0
    assert str(PROJECT / "perfkit") not in (here / "runs/poisson/study.json").read_text()


@pytest.mark.slow
def test_the_base_install_from_a_git_url_sweeps_reports_and_grows(here, repository, pypi_mpich):
    execute("uv", "venv", "--python", sys.executable, "venv")
    execute("uv", "pip", "install", "--python", "venv", f"git+file://{repository}")
    installed = execute("uv", "pip", "list", "--python", "venv").stdout
    assert "jax" not in installed and "petsc" not in installed
    program = compiled("planted.c", here, pypi_mpich)
    execute("venv/bin/perfkit", *SWEEP, "--", program, "imbalance", 0.1)
    execute("venv/bin/perfkit", "report", "runs/planted", "-o", "report.html")
    assert "load imbalance" in (here / "report.html").read_text()

    def advice(*command):
        refusal = execute(*command, status=None).stderr
        return shlex.split(refusal[refusal.rindex("pip install") :])

    commit = execute("git", "rev-parse", "@", cwd=repository).stdout.strip()
    origin = f"git+file://localhost{repository}@{commit}"
    for extra, command in {
        "poisson": ["venv/bin/perfkit", "sweep", "poisson"],
        "cosmoflow": ["venv/bin/perfkit", "run", "cosmoflow"],
        "dashboard": ["venv/bin/perfkit", "dashboard"],
        "adjoint": ["venv/bin/python", "-c", "from perfkit import adjoint"],
    }.items():
        assert advice(*command) == ["pip", "install", f"perfkit[{extra}] @ {origin}"]
    execute("uv", *advice("venv/bin/perfkit", "dashboard"), "--python", "venv")
    execute("venv/bin/python", "-c", "import perfkit.dashboards.live.server")

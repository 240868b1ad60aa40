"""The examples of the pages on sweeps, clusters, recording, diagnosis and tuning run."""

import re
import sys

import pytest
from manual import blocks, commands
from support import execute
from support import perfkit as typed

import perfkit


@pytest.mark.slow
def test_the_tour_from_a_sweep_to_its_tables(here, pypi_mpich, monkeypatch):
    poisson, *own_program = commands("sweeps.md")
    typed(*poisson, "--repeat", "1")
    for arguments in commands("diagnosis.md"):
        assert typed(*arguments).stdout
    for code in [*blocks("diagnosis.md", "python"), *blocks("format.md", "python")]:
        exec(code, {})

    monkeypatch.setenv("PATH", str(pypi_mpich / "bin"), prepend=":")
    (here / "solver.py").write_text(blocks("recording.md", "python")[0])
    (here / "both.toml").write_text(blocks("sweeps.md", "toml")[0])
    for name, *arguments in [*own_program, ["sweep", "both.toml"]]:
        folder = re.search(r"study is in (\S+)\.", typed(name, "--repeat", "1", *arguments).stderr)
        assert "step/solver" in set(perfkit.load(folder[1]).regions["region"])
    assert set(perfkit.load("runs/both").scaling()["kind"]) == {"strong", "weak"}


def test_a_window(here):
    (here / "solver.py").write_text(blocks("time.md", "python")[0])
    typed("run", "--ranks", "2", "--out", "study", "--", sys.executable, "solver.py")
    assert perfkit.load("study").runs["timer"].item() == "window"


def test_a_workload_from_a_package_of_its_own(here):
    (here / "heat.py").write_text(blocks("recording.md", "python")[1])

    def install(version):
        project = blocks("recording.md", "toml")[0].replace('"1"', f'"{version}"')
        (here / "pyproject.toml").write_text(project)
        execute("uv", "pip", "install", "--python", sys.executable, "--target", "site", ".")

    install(version=1)
    sweep = ["sweep", "heat", "--ranks", "2", "--repeat", "1", "--set", "steps=4"]
    typed(*sweep, env={"PYTHONPATH": str(here / "site")})
    study = perfkit.load("runs/heat")
    assert len(study.table("steps")) == 2 * 4
    assert study.source.results(1)[0]["y"][0] == 2 * sum(range(500))

    install(version=2)
    again = [*sweep, "--out", "runs/heat", "--dry-run"]
    assert "version" in typed(*again, env={"PYTHONPATH": str(here / "site")}, status=2).stderr


@pytest.mark.slow
def test_finding_mending_and_confirming_a_scaling_defect(here):
    program, mended = blocks("tuning.md", "c")
    start, end = program.index("void exchange"), program.index("int main")
    *sweeps, compare = commands("tuning.md")
    printed = []
    sources = program, program[:start] + mended + program[end:]
    for source, (name, *arguments) in zip(sources, sweeps, strict=True):
        (here / "heat.c").write_text(source)
        execute(*blocks("tuning.md", "sh")[0].splitlines()[0].split())
        shorter = [word.replace("1,2,16", "1,16") for word in arguments]
        printed.append(typed(name, "--repeat", "1", *shorter).stdout)
    assert re.search("Largest loss: serial section.* Rank 0 .* `entropy`", printed[0])
    assert re.search(r"16  emulated .* faster", typed(*compare, status=None).stdout)


def test_a_clusters_dry_run(here):
    arguments, *_ = commands("clusters.md")
    scripts = typed(*arguments).stdout
    assert re.findall(r"--cells (\d+)", scripts) == ["504", "635", "800", "1008"]

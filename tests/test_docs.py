"""The manual's links lead somewhere, its commands parse, and its examples run."""

import re
import shlex
import sys

import click
import pytest
from studies import write_study
from support import PROJECT, execute

import perfkit
from perfkit.cli import main

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    text = (PROJECT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```(?:{language})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh|console")).replace("\\\n", " ").splitlines()
    typed = (re.match(r"(?:\$ )?perfkit ([^>|]*)", line) for line in lines)
    return [shlex.split(re.sub(r"[\[\]]", "", line[1]), comments=True) for line in typed if line]


@each_page
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@each_page
def test_commands_have_only_options_that_exist(page):
    for name, *arguments in commands(page):
        context = click.Context(main)
        command = main.get_command(context, name)
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        known = {flag for p in command.get_params(context) for flag in p.opts + p.secondary_opts}
        assert {word.partition("=")[0] for word in own if word.startswith("--")} <= known


def test_the_tour_from_a_sweep_to_its_tables(here, pypi_mpich, monkeypatch):
    def typed(*arguments):
        return execute(sys.executable, "-m", "perfkit", *arguments)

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
        assert "step/solver" in typed(name, "--repeat", "1", *arguments).stdout
    assert set(perfkit.load("runs/both").scaling()["kind"]) == {"strong", "weak"}


def test_a_workload_from_a_package_of_its_own(here):
    (here / "heat.py").write_text(blocks("recording.md", "python")[1])
    project = '[project]\nname = "heat"\nversion = "1"\n'
    (here / "pyproject.toml").write_text(project + blocks("recording.md", "toml")[0])
    execute("uv", "pip", "install", "--python", sys.executable, "--target", "site", ".")
    sweep = ["sweep", "heat", "--ranks", "2", "--repeat", "1", "--set", "steps=4"]
    execute(sys.executable, "-m", "perfkit", *sweep, env={"PYTHONPATH": str(here / "site")})
    study = perfkit.load("runs/heat")
    assert len(study.table("steps")) == 2 * 4
    assert study.source.results(1)[0]["y"][0] == 2 * sum(range(500))


def test_prediction_from_python(here):
    write_study(here / "runs" / "poisson")
    names = {"perfkit": perfkit}
    exec(blocks("prediction.md", "python")[0], names)
    assert names["fit"].predict(40)["seconds"].item() == pytest.approx(3, rel=0.02)


def test_a_clusters_dry_run(here):
    (arguments,) = commands("clusters.md")
    scripts = execute(sys.executable, "-m", "perfkit", *arguments).stdout
    assert re.findall(r"--cells (\d+)", scripts) == ["504", "635", "800", "1008"]


def test_the_proposal(here):
    (here / "old.csv").write_text(blocks("proposal.md", "csv")[0])
    typed = (execute(sys.executable, "-m", "perfkit", *words) for words in commands("proposal.md"))
    shown, fitted, table, _ = (done.stdout for done in typed)
    assert "On 64 nodes it takes 645 s" in shown
    assert "400 runs on 128 nodes would cost" in fitted and "node-hours" in fitted
    assert table.startswith(r"\begin{tabular}")
    assert "predicted" in (here / "scaling.html").read_text()

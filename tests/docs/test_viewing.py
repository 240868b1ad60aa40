"""The examples of the page on the report, the dashboard and notebooks run."""

import os
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from click.testing import CliRunner
from manual import blocks, commands
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook
from plotly.offline import get_plotlyjs
from studies import write_study
from support import execute

from perfkit.cli import main


def examples(command):
    return [words for words in commands("reports.md") if words[0] == command]


def test_the_reports(here):
    for name in ("runs/demo", "before", "after"):
        write_study(here / name, repeat=1)
    for words, text in zip(examples("report"), ("<h1>demo", "after against before"), strict=True):
        assert CliRunner().invoke(main, words).exit_code == 0
        assert text in (here / "report.html").read_text()


@pytest.mark.parametrize("words", examples("dashboard"), ids=" ".join)
def test_the_dashboards(here, words):
    write_study(here / "runs" / "demo", repeat=1)
    host = words[-1] if "--allow-host" in words else "localhost:8050"
    command = [sys.executable, "-m", "perfkit", *words, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = f"{server.stdout.readline().strip()}report?study=demo"
            with build_opener(ProxyHandler({})).open(Request(url, headers={"Host": host})) as page:
                assert b"<h1>demo" in page.read()
        finally:
            server.terminate()


def test_the_recipe_for_ci(here):
    (recipe,) = blocks("comparing.md", "bash")
    recipe = recipe.replace("--ranks 1,2 --repeat 5", "--ranks 1 --repeat 3 --time-regex 't=(.+)'")
    git = ["git", "-c", "user.name=CI", "-c", "user.email=ci@localhost"]
    execute("git", "init")
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for seconds, status in ((10, 0), (14, 1)):
        (here / "solver").write_text(f"#!/bin/sh\necho t={seconds}\n")
        (here / "solver").chmod(0o755)
        execute("git", "add", "solver")
        execute(*git, "commit", "-m", "A change")
        execute("bash", "-ec", recipe, status=status, env=path)
    commit = execute("git", "rev-parse", "HEAD").stdout[:7]
    summary = (here / "summary.md").read_text()
    assert summary.startswith("**Regression: the time of") and "rose 40.0%" in summary
    assert f"({commit})" in summary and "| --- |" in summary


def test_the_notebook_in_a_kernel_that_has_no_nbformat(here, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(here))
    write_study(here / "runs" / "heat", repeat=1)
    cells = ["import sys; sys.modules['nbformat'] = None", *blocks("reports.md", "python")]
    cells.append('figures["regions"]')
    notebook = new_notebook(cells=list(map(new_code_cell, cells)))
    NotebookClient(notebook, timeout=120, kernel_name="python3").execute()
    (study,), (fit,), (names,), (time,), (regions,) = (
        [output["data"] for output in cell.outputs] for cell in notebook.cells[1:]
    )
    assert "Efficiency" in study["text/plain"] and "42.0" in study["text/plain"]
    assert "Amdahl" in fit["text/plain"] and "Seconds are" in study["text/plain"]
    assert "time-strong" in names["text/plain"]

    drawn = time["application/vnd.plotly.v1+json"]
    assert [42, 22, 12, 7] in [trace["y"] for trace in drawn["data"]]
    assert [64] in [trace["x"] for trace in drawn["data"]]
    assert drawn["config"]["showSendToCloud"] is False
    assert get_plotlyjs() in time["text/html"]
    page = regions["text/html"]
    assert "Regions by cost" in page and len(page) < 50_000 and "<script src" not in page

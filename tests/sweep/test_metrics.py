"""The figures that a program prints, from its output or its log to every view."""

import json

import pytest
from click.testing import CliRunner
from sweeping import succeeded, sweep

from perfkit.cli import main
from perfkit.dashboards import plots

STEPS = r"printf 'step 1.5 s\nstep 2.5 s\nenergy -1.25D+02\n'"


def shell(line, **options):
    return sweep("sh", "-c", line, **{"ranks": 1, **options})


def printed(*arguments):
    return CliRunner().invoke(main, list(arguments), catch_exceptions=False).stdout


@pytest.mark.parametrize(("match", "expected"), [("first", 1.5), ("last", 2.5), ("sum", 4)])
def test_repeated_matches(here, match, expected):
    metric = [r"step=step (\S+)", r"energy=energy (\S+)"]
    (run,) = shell(STEPS, time_regex=r"step (\S+)", metric=metric, match=match).source.records
    assert (run.seconds, run.metrics) == (expected, {"step": expected, "energy": -125})


def test_a_run_keeps_its_time_without_a_metric(here):
    study = succeeded(shell(STEPS, metric=[r"step=step (\S+)", r"rate=rate (\S+)"]))
    assert study.metrics().empty
    assert "--match" in study.warnings[0]
    assert r"'rate (\S+)' matches nothing" in study.warnings[1]


@pytest.mark.parametrize("redirect", [">", ">>"])
def test_a_log_gives_only_what_this_run_wrote(here, redirect):
    (here / "out.txt").write_text("time 99\n")
    line = f"echo time {{n}} {redirect} out.txt; echo done"
    options = {"time_regex": r"time (\S+)", "log": "out.txt", "expect": "done"}
    study = succeeded(shell(line, set="n=3,400", repeat=2, **options))
    assert list(study.runs["seconds"]) == [3, 400, 3, 400]


def test_a_stale_log_fails_the_run(here):
    (here / "log.1").write_text("time 99\n")
    study = shell("true", time_regex=r"time (\S+)", log="log.{ranks}")
    assert "did not write to --log log.1" in study.runs["cause"].item()


def test_metrics_are_shown_plotted_and_compared(here):
    for out, rate in (("old", "{threads}0"), ("new", "{threads}5")):
        study = shell(f"echo {rate}", out=out, threads="1,2", repeat=2, metric=r"<ns/day>=(\d+)")
    points = json.loads(printed("show", "new", "--json"))["points"]
    assert [(p["ranks"], p["threads"], p["metrics"]) for p in points] == [
        (1, 1, {"<ns/day>": 15}),
        (1, 2, {"<ns/day>": 25}),
    ]
    assert "<ns/day>" in printed("show", "new")
    assert "metric <ns/day>" in printed("show", "new", "--csv")
    (figure,) = (figure for name, figure in plots(study).items() if name.startswith("metric"))
    assert (list(figure.data[0].y), figure.layout.yaxis.title.text) == ([15, 25], "&lt;ns/day&gt;")
    changes = json.loads(printed("compare", "old", "new", "--json"))["metrics"]
    assert [(c["change"], c["verdict"]) for c in changes] == [(0.5, "higher"), (0.25, "higher")]

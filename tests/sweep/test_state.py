"""A study tells how far its sweep has come, and whether that is still going."""

import subprocess
import sys

import pytest
from support import perfkit, wait_for

from perfkit import load
from perfkit.store.schema import Run
from perfkit.store.state import Liveness, sweep_state

SWEEP = ["sweep", "--ranks", "1", "--repeat", "4", "--warmup", "0", "--out", "study", "--"]
THIRD_WAITS = "echo >> count; while [ $(wc -l < count) = 3 -a ! -e go ]; do sleep 0.05; done"


def test_running_stopped_and_finished(here):
    command = [*SWEEP, "sh", "-c", THIRD_WAITS]
    with subprocess.Popen([sys.executable, "-m", "perfkit", *command]) as sweep:
        try:
            wait_for(lambda: (here / "count").exists() and (here / "count").stat().st_size == 3)
            assert load("study").source.state[:4] == ("running", 4, 2, 0)
        finally:
            sweep.terminate()
    assert load("study").source.state[:4] == ("stopped", 4, 2, 0)
    perfkit(*command)
    assert load("study", where={"repeat": 0}).source.state[:4] == ("finished", 4, 4, 0)


def test_failed_runs_are_not_done(here):
    perfkit(*SWEEP, "sh", "-c", "echo >> count; [ $(wc -l < count) -le 2 ]", status=1)
    assert load("study").source.state[:4] == ("failed", 4, 2, 2)


def test_time_left_follows_the_pace_so_far(monkeypatch):
    runs = [Run(n, "a", 1, started=1000 + 60 * (n - 1), wall_seconds=60) for n in (1, 2)]
    sweep = {"progress": {"began": 1000, "first_run": 1, "planned": 5}}
    monkeypatch.setattr("time.time", lambda: 1130)
    assert sweep_state(sweep, runs, Liveness(True, 0, 0, 0)).seconds_left == pytest.approx(170)

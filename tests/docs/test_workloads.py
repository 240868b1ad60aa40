"""The examples of the pages on Poisson and CosmoFlow run, shortened, or plan a cluster's jobs."""

import re
import sys

import pandas as pd
import pytest
from manual import commands
from support import PROJECT
from support import perfkit as typed

import perfkit
from perfkit.sweep.plan.options import find_study_file

ON_A_CLUSTER = ["--launcher", "slurm", "--ranks-per-node", 16, "--time-limit", 10, "--dry-run"]


def examples(page, name):
    return [words for words in commands(page) if words[0] == name]


@pytest.mark.parametrize("words", examples("poisson.md", "run"), ids=" ".join)
@pytest.mark.slow
def test_poisson_lowers_its_loss(here, words):
    assert "κ error" in typed(*words, "--set", "steps=20").stdout
    results = perfkit.load("runs/poisson-run").source.results(1)
    (loss,) = (result["y"] for result in results if result["form"] == "curve")
    assert len(loss) == 20 and min(loss) < loss[0] / 10


@pytest.mark.slow
def test_cosmoflow_on_synthetic_data_and_on_files(here, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(here / "cache"))
    synthetic, real = examples("cosmoflow.md", "run")
    shorter = ["--set", "size=8", "--set", "samples=64", "--set", "epochs=1"]
    assert "validation MAE" in typed(*synthetic, *shorter).stdout
    assert "no .tfrecord files" in typed(*real, status=2).stderr
    (data,) = here.glob("cache/perfkit/cosmoflow-*/8")
    assert " -n 64 " in typed(*real[:-1], f"data={data}", "--dry-run").stdout


@pytest.mark.parametrize(
    "words", examples("poisson.md", "sweep") + examples("cosmoflow.md", "sweep"), ids=" ".join
)
def test_each_sweep_plans_jobs_from_one_rank_up(here, words):
    ranks = re.findall(r"--ntasks=(\d+)", typed(*words, *ON_A_CLUSTER).stdout)
    assert ranks[0] == "1" and len(set(ranks)) > 1


@pytest.mark.slow
def test_the_papers_study_runs_both_methods_once_it_is_scaled_down_as_advised(here):
    refusal = typed("sweep", "poisson-strong", "--ranks", 4096, status=2).stderr
    assert "--emulate with --threads 1" in " ".join(refusal.split())
    smaller = "--ranks", 1, "--threads", 1, "--repeat", 1, "--set", "grid=20"
    typed("sweep", "poisson-strong", *smaller)
    timings = pd.read_parquet("runs/poisson-strong/timings")
    setups = timings[timings.region.str.fullmatch("step/.*/setup")].groupby("run").calls.sum()
    assert timings.run.nunique() == 2
    assert setups.max() >= 6


@pytest.mark.parametrize("name", ["poisson-weak", "poisson-weak.toml", "runs/poisson-weak.toml"])
def test_a_shipped_study_is_found_from_any_folder(here, name):
    assert find_study_file(name).samefile(PROJECT / "runs" / "poisson-weak.toml")
    assert find_study_file("poisson") is None
    (here / "poisson-weak.toml").touch()
    assert find_study_file("poisson-weak.toml").samefile("poisson-weak.toml")


@pytest.mark.slow
def test_run_takes_a_seed(here):
    small = "run", "poisson", "--set", "grid=4", "--set", "steps=1", "--out", "study"
    default, zero, other = (typed(*small, *s).stdout for s in ([], ["--seed", 0], ["--seed", 7]))
    assert default == zero != other
    program = "import os; print('seeds', {seed}, os.environ['PERFKIT_SEED'])"
    assert "seeds 7 7" in typed("run", "--seed", 7, "--", sys.executable, "-c", program).stdout

"""The examples of the pages on Poisson and CosmoFlow run, shortened, or plan a cluster's jobs."""

import re
import shutil

import pytest
from manual import commands
from support import PROJECT
from support import perfkit as typed

import perfkit

ON_A_CLUSTER = ["--launcher", "slurm", "--ranks-per-node", 16, "--time-limit", 10, "--dry-run"]


def examples(page, name):
    return [words for words in commands(page) if words[0] == name]


@pytest.mark.parametrize("words", examples("poisson.md", "run"), ids=" ".join)
def test_poisson_lowers_its_loss(here, words):
    assert "κ error" in typed(*words, "--set", "steps=20").stdout
    results = perfkit.load("runs/poisson-run").source.results(1)
    (loss,) = (result["y"] for result in results if result["form"] == "curve")
    assert len(loss) == 20 and min(loss) < loss[0] / 10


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
    shutil.copytree(
        PROJECT / "runs", "runs", ignore=lambda _, n: [f for f in n if ".toml" not in f]
    )
    ranks = re.findall(r"--ntasks=(\d+)", typed(*words, *ON_A_CLUSTER).stdout)
    assert ranks[0] == "1" and len(set(ranks)) > 1

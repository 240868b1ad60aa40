import json

import numpy as np
import pytest
from support import mpi_python


def run(folder, ranks, timed=False, **parameters):
    workload = "perfkit.workloads.poisson:Poisson"
    settings = json.dumps({"workload": workload, "parameters": parameters, "timed": timed})
    mpi_python(
        ranks, "-m", "perfkit.record.workload", settings, env={"PERFKIT_RESULTS": str(folder)}
    )
    lines = (folder / "results.jsonl").read_text(encoding="utf-8").splitlines()
    return {(row["form"], row["name"]): row for row in map(json.loads, lines)}


def kappa_error(fields):
    truth = 1 + fields["x"] ** 2 + fields["y"][:, None] ** 2
    return np.linalg.norm(fields["kappa"] - truth) / np.linalg.norm(truth)


def test_full_observations_recover_kappa_within_two_percent(tmp_path):
    results = run(tmp_path, 2, grid=31, steps=200)
    fields = np.load(tmp_path / "fields.npz")
    assert kappa_error(fields) < 0.02
    assert results["value", "κ error (relative L2)"]["value"] == pytest.approx(kappa_error(fields))
    assert results["curve", "loss"]["y"] == fields["loss"].tolist()
    assert np.allclose(fields["u"], fields["observations"], atol=1e-3)


def test_sparse_noisy_observations(tmp_path):
    run(tmp_path, 1, grid=40, steps=100, observed=0.2, noise=0.01)
    fields = np.load(tmp_path / "fields.npz")
    x, y = fields["x"], fields["y"][:, None]
    exact = x * (1 - x) * y * (1 - y)
    assert np.isfinite(fields["observations"]).mean() == pytest.approx(0.2, abs=0.03)
    noise = np.nanstd(fields["observations"] - exact) / np.sqrt(np.mean(exact**2))
    assert noise == pytest.approx(0.01, rel=0.15)
    assert kappa_error(fields) < 0.1


def test_a_timed_run_takes_every_step_even_after_it_has_converged(tmp_path):
    losses = run(tmp_path, 1, timed=True, grid=2, steps=300)["curve", "loss"]["y"]
    assert len(losses) == 300
    assert min(losses) < 1e-12

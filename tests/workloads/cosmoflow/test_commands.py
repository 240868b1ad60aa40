import shutil
import sys

import pandas as pd
import pytest
from support import execute, perfkit

from perfkit import mllog
from perfkit.workloads.cosmoflow import synthetic, tfrecord


def cosmoflow(command, out, *options, env=None, status=0, **parameters):
    settings = [f"--set={name}={value}" for name, value in ({"size": 8} | parameters).items()]
    return perfkit(command, "cosmoflow", "--out", out, *options, *settings, env=env, status=status)


def checked(log):
    """What MLPerf's own checker says."""
    checker = ["mlperf_logging.compliance_checker", "--usage", "hpc", "--ruleset", "1.0.0", log]
    return execute(sys.executable, "-m", *checker, status=None, cwd=log.parent)


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    """Files without the synthetic label, as MLPerf's are."""
    folder = tmp_path_factory.mktemp("data [1]")
    for part, count in [("train", 512), ("validation", 50)]:
        (folder / part).mkdir()
        for index in range(count):
            sample = synthetic.sample(8, part, index)._replace(synthetic=False)
            tfrecord.write(folder / part / f"universe_{index}.tfrecord", sample)
    return folder


def test_learns_stops_at_the_target_and_logs_as_mlperf_requires(tmp_path, unlabelled):
    settings = {"data": unlabelled, "dropout": 0, "learning_rate": 0.02, "epochs": 60}
    done = cosmoflow("run", tmp_path / "run", **settings)

    values = dict(line.split(": ", 1) for line in done.stdout.splitlines() if ": " in line)
    assert (
        float(values["validation MAE"])
        <= 0.124
        < 0.45
        < float(values["MAE of predicting the mean"])
    )
    (log,) = tmp_path.rglob("result_1.txt")
    *earlier, _ = mllog.events(log, ["eval_error"])
    assert min(event.value for event in earlier) > 0.124
    assert checked(log).returncode == 0


def test_synthetic_files_never_pass_for_a_result_even_when_given_as_data(tmp_path):
    for part in synthetic.PARTS:
        (tmp_path / part).mkdir()
        tfrecord.write(tmp_path / part / "0.tfrecord", synthetic.sample(8, part, 0))
    done = cosmoflow("run", tmp_path / "run", data=tmp_path, batch=1, target=2)

    assert "data: synthetic" in done.stdout
    (log,) = tmp_path.rglob("result_1.txt")
    assert [event.value for event in mllog.events(log, [mllog.SYNTHETIC])] == [True]
    verdict = checked(log)
    assert verdict.returncode == 1
    assert "cosmoflow_synthetic" in verdict.stdout + verdict.stderr


def test_a_truncated_file_on_one_rank_ends_the_run_and_is_named(tmp_path, unlabelled):
    data = shutil.copytree(unlabelled, tmp_path / "data")
    damaged = data / "train" / "universe_77.tfrecord"
    damaged.write_bytes(damaged.read_bytes()[:500])
    done = cosmoflow("run", tmp_path / "run", "--ranks=2", data=data, status=1)
    assert f"Cannot read {damaged}" in done.stdout + done.stderr


@pytest.mark.slow
def test_sweep_times_exactly_the_steps_and_each_phase(tmp_path, cache):
    options = "--ranks=2", "--repeat=1", "--weak"
    cosmoflow(
        "sweep", tmp_path / "study", *options, env=cache, batch=1, steps=3, split_depth="ranks"
    )

    timings = pd.read_parquet(tmp_path / "study" / "timings").query("rank == 1")
    calls = timings.groupby("region").calls.max()
    phases = ["input", "forward", "backward", "allreduce", "update"]
    assert [calls[name] for name in ("step", *(f"step/{phase}" for phase in phases))] == [3] * 6
    assert calls["evaluation"] == 1
    categories = timings.groupby("region").category.agg(set)
    assert categories["step/input"] == {"io"}
    talking = timings.query("category == 'communication'").region
    for name in ("step/allreduce", "step/forward/halo_exchange", "step/backward/halo_adjoint"):
        assert talking.str.startswith(name).any()
    assert not timings.region.str.match("(step|evaluation).*compile").any()

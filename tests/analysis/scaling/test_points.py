import numpy as np
import pytest
from full_study import write_everything
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from studies import write_study

import perfkit
from perfkit.analysis.scaling.doubts import outliers
from perfkit.analysis.scaling.points import scaling
from perfkit.analysis.scaling.ranges import predicted_points
from perfkit.analysis.scaling.student import t_quantile
from perfkit.store.schema import Run
from perfkit.store.source import Source


def runs_of(*series, **fields):
    """Each series of times is a point, with one rank more than the last."""
    times = [(ranks, seconds) for ranks, point in enumerate(series, 1) for seconds in point]
    records = [Run(n, "s", ranks, seconds=s, **fields) for n, (ranks, s) in enumerate(times)]
    return Source("", records).runs


@given(st.lists(st.floats(0.5, 2), min_size=2, max_size=9, unique=True))
def test_the_interval_is_students_t_on_log_times(times):
    point = scaling(runs_of(times)).iloc[0]
    logs = np.log(times)
    low, high = np.exp(stats.t.interval(0.9, len(times) - 1, logs.mean(), stats.sem(logs)))
    assert point["seconds"] == np.median(times)
    expected = min(low, point["seconds"]), max(high, point["seconds"])
    assert (point["low"], point["high"]) == pytest.approx(expected)


@pytest.mark.parametrize("repeats", [2, 3])
def test_the_interval_holds_the_truth_nine_times_in_ten(repeats):
    points = scaling(runs_of(*np.random.default_rng(1).lognormal(0, 0.1, (2000, repeats))))
    assert ((points["low"] < 1) & (points["high"] > 1)).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 9, 30, 1000, 10**6])
def test_the_quantile_is_scipys(freedom):
    assert t_quantile(freedom, 0.9) == pytest.approx(stats.t.ppf(0.95, freedom), rel=1e-8)


def test_one_run_has_no_interval():
    assert scaling(runs_of([3.0]))[["low", "high"]].isna().all(axis=None)


def test_amdahl_against_a_baseline_that_is_not_one_rank(tmp_path):
    study = perfkit.load(write_study(tmp_path, ranks=(2, 4, 8)))
    points = study.scaling()
    assert points["baseline"].tolist() == [2, 2, 2]
    assert points["speedup"].tolist() == pytest.approx([1, 22 / 12, 22 / 7])
    assert points["efficiency"].tolist() == pytest.approx([1, 22 / 24, 22 / 28])
    assert study.efficiencies()["load_balance"].tolist() == pytest.approx(
        [21 / 22, 10.5 / 12, 5.25 / 7]
    )
    with pytest.raises(perfkit.PerfkitError, match="Choose from: 2, 4, 8"):
        study.scaling(baseline=1)
    with pytest.raises(perfkit.PerfkitError, match="Did you mean 'step/solver'"):
        study.scaling(region="step/solvr")


def test_a_study_shows_its_points_and_has_tables_of_runs_that_do_not_count(tmp_path):
    study = perfkit.load(write_everything(tmp_path))
    assert "1 failed" in repr(study) and "emulated" in repr(study)
    assert list(study.table("lines")["line"]) == [7, 12]


def test_predicted_points_share_the_measured_baseline(tmp_path):
    study = perfkit.load(write_study(tmp_path, repeat=1))
    model = perfkit.fit(study).models["strong"]
    (row,) = predicted_points(model, study.scaling(baseline=2), [40]).itertuples()
    assert (row.origin, row.speedup, row.efficiency) == (
        "predicted",
        pytest.approx(22 / 3),
        pytest.approx(22 / 60),
    )
    assert row.speedup_low == pytest.approx(22 / row.high)


def test_weak_efficiency_is_the_ratio_of_times():
    points = scaling(runs_of([4.0], [5.0], kind="weak"))
    assert (points["efficiency"][1], points["speedup"][1]) == pytest.approx((0.8, 1.6))


def test_outliers_are_far_in_both_senses():
    runs = runs_of([1, 1.01, 3], [1, 1.001, 1.1], [1, 2, 4], [1, 9])
    assert outliers(runs)["seconds"].tolist() == [3]

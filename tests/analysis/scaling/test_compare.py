import numpy as np
import pandas as pd
import pytest
from formulas import amdahl, runs_of, study_of
from scipy.stats import ttest_ind

from perfkit import PerfkitError
from perfkit.analysis.scaling.changes import pooled, shifts
from perfkit.analysis.scaling.changes import tested as with_test
from perfkit.report.history import changes_section


def study(slowdown=lambda p: 1, ranks=(1, 2, 4), repeat=3, noise=0.03, **options):
    return study_of(runs_of(lambda p: amdahl(p) * slowdown(p), ranks, repeat, noise, **options))


def typed(times):
    return study_of(
        [run for p in times for s in times[p] for run in runs_of(lambda _, s=s: s, [p])]
    )


def compared(before, after, threshold=0.05):
    return changes_section([before, after], threshold, charts=False).data()


def verdicts(result):
    return [point["verdict"] for point in result["points"]]


@pytest.mark.parametrize(
    ("noise", "outliers", "slowdown", "least", "most"),
    [
        (0.1, 0, 1, 0, 0.035),
        ([0.01, 0.03, 0.15], 0, 1, 0, 0.05),
        (0.03, 0.1, 1, 0, 0.035),
        (0.03, 0, [1, 1, 1.2], 0.95, 1),
        (0.03, 0.1, 1.5, 0.95, 1),
    ],
)
def test_how_often_a_series_is_called_slower(noise, outliers, slowdown, least, most):
    random, shape = np.random.default_rng(0), (200, 3, 3)  # series, repeats, points
    series, _, ranks = np.indices(shape).reshape(3, -1)

    def side(factor):
        values = (
            random.lognormal(0, noise, shape) * factor * (1 + (random.random(shape) < outliers))
        )
        return pd.DataFrame(
            {"series": series, "ranks": ranks, "origin": "", "name": "", "value": values.ravel()}
        )

    points = shifts(side(1), side(slowdown))
    families = pd.concat([points, pooled(points)], ignore_index=True).groupby("series")
    slower = ["slower" in list(with_test(rows, 0.05, 0.05)["verdict"]) for _, rows in families]
    assert least <= np.mean(slower) <= most


def test_one_point_matches_students_test():
    before, after = study(ranks=[4]), study(lambda p: 1.1, [4], repeat=5, seed=1)
    reference = ttest_ind(np.log(after.runs["seconds"]), np.log(before.runs["seconds"]))
    (point,) = after.compare(before).points.itertuples()
    assert point.p_value == pytest.approx(reference.pvalue)
    assert [point.low, point.high] == pytest.approx(np.expm1(reference.confidence_interval(0.9)))


def test_verdicts_need_both_size_and_significance():
    before, after = study(noise=0), study({1: 1.03, 2: 1.3, 4: 0.7}.get, noise=0)
    result = compared(before, after)
    assert verdicts(result) == ["same", "slower", "faster"]
    assert result["summary"][0].startswith("Regression: the time of 'strong' on 2 ranks rose 30.0%")
    assert verdicts(compared(before, after, 0.02)) == ["slower", "slower", "faster"]
    assert compared(before, after, 0.5)["result"] == "unchanged"
    assert compared(before, study(lambda p: 0.8))["result"] == "improvement"


@pytest.mark.parametrize("slowdown", [1, 1.1])
def test_noise_that_could_hide_a_change_is_no_pass(slowdown):
    result = compared(study(noise=0.5), study(lambda p: slowdown, noise=0.5))
    assert (result["result"], result["regression"]) == ("inconclusive", False)
    assert result["summary"][0].startswith("Inconclusive: these runs can neither show nor rule out")


@pytest.mark.parametrize("names", [["a"] * 6, "abcdef"])
def test_single_runs_pool_their_evidence_over_points_and_series(names):
    def side(factor):
        return study_of(
            *(runs_of(lambda p: factor / p, [p], series=s) for p, s in enumerate(names, 1))
        )

    result = compared(side(1), side(1.12))
    assert set(verdicts(result)) == {"unclear"} and result["result"] == "regression"
    assert "over 6 points rose 12.0%" in result["summary"][0]
    assert "taken to be 5%" in result["notes"][0]
    assert compared(side(1), side(1.04))["result"] == "inconclusive"


def test_an_outlier_hides_no_slowdown():
    before = typed({1: [40, 40.1, 40.2], 2: [20, 20.1, 45]})
    result = compared(before, typed({1: [60, 60.1, 60.2], 2: [30, 30.1, 30.2]}))
    assert verdicts(result) == ["slower", "slower"]
    assert result["warnings"][0].startswith("Before: Run 5 (strong, 2 ranks) is an outlier")


@pytest.mark.parametrize(
    ("field", "said"), [("wall_seconds", "wall time"), ("memory_bytes", "peak memory")]
)
def test_more_wall_time_or_memory_is_a_regression(field, said):
    result = compared(study(**{field: 2 * 10**8}), study(**{field: 3 * 10**8}))
    assert verdicts(result) == ["same"] * 3
    assert result["summary"][0].startswith(
        f"Regression: the {said} of 'strong' on 1 rank rose 50.0%"
    )


def test_a_megabyte_more_is_no_regression_of_a_small_program():
    before, after = study(memory_bytes=11 * 10**6), study(lambda p: 0.5, memory_bytes=12 * 10**6)
    assert after.compare(before).result == "improvement"
    assert set(after.history([before, before]).steps["measure"]) == {"seconds"}


def test_an_emulations_own_wall_time_is_not_compared():
    before, after = (study(origin="emulated", wall_seconds=wall) for wall in (200, 300))
    assert compared(before, after)["result"] == "unchanged"


def test_a_point_that_now_fails_is_a_regression():
    after = study(status=lambda p: "failed" if p == 4 else "ok", cause="Rank 3 crashed.")
    assert compared(study(), after)["summary"] == [
        "Regression: every run of 'strong' on 4 ranks now fails. Rank 3 crashed."
    ]
    assert compared(study(), study(status="failed"))["regression"]


def test_lone_series_are_matched_whatever_their_names_and_lone_points_are_named():
    result = compared(study(series="old"), study(ranks=(2, 4, 8), series="new"))
    assert [point["ranks"] for point in result["points"]] == [2, 4]
    assert "only before has them: 'old' on 1 rank." in result["notes"][0]


def test_another_layout_or_an_imported_time_is_compared_with_a_note():
    assert not compared(study(), study(nodes=2))["notes"]
    (note,) = compared(study(nodes=1), study(nodes=2))["notes"]
    assert note.endswith("nodes: 1 before, 2 after.")
    (note,) = compared(study(timer="imported"), study(timer="window"))["notes"]
    assert "the time in the file" in note and "the window that the program marks" in note


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ({"ranks": (8, 16)}, "no point in common"),
        ({"origin": "emulated"}, "no point in common"),
        ({"kind": "weak"}, "strong scaling before and weak scaling after"),
        ({"timer": "window"}, "whole program.*the window.*cannot be compared"),
        ({"timer": "recorded"}, "without startup.*perfkit 0.2"),
    ],
)
def test_unlike_studies_are_refused(after, message):
    with pytest.raises(PerfkitError, match=message):
        study(**{"timer": "whole"} | after).compare(study(timer="whole"))

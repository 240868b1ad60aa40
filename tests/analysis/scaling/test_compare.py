import numpy as np
import pytest
from formulas import amdahl, runs_of, study_of
from scipy.stats import ttest_ind

from perfkit import PerfkitError
from perfkit.analysis.scaling.compare import compare


def source(slowdown=lambda p: 1, ranks=(1, 2, 4), repeat=3, noise=0.03, **options):
    runs = runs_of(lambda p: amdahl(p) * slowdown(p), ranks, repeat, noise, **options)
    return study_of(runs).source


def alarms(slowdown, trials):
    pairs = ((source(seed=2 * n), source(slowdown, seed=2 * n + 1)) for n in range(trials))
    return np.mean([compare(*pair).regressed for pair in pairs])


def test_a_slowdown_at_one_point_is_caught_and_noise_is_not():
    assert alarms(lambda p: 1.2 if p == 4 else 1, 10) >= 0.9
    assert alarms(lambda p: 1, 40) <= 0.05


def test_one_point_matches_students_test():
    before, after = source(ranks=[4]), source(lambda p: 1.1, [4], repeat=5, seed=1)
    reference = ttest_ind(np.log(after.runs["seconds"]), np.log(before.runs["seconds"]))
    (point,) = compare(before, after).points.itertuples()
    assert point.p_value == pytest.approx(reference.pvalue)
    assert [point.low, point.high] == pytest.approx(np.expm1(reference.confidence_interval(0.9)))


def test_verdicts_need_both_size_and_significance():
    factors = {1: 1.03, 2: 1.3, 4: 0.7}
    before, after = source(noise=0), source(factors.get, noise=0)
    assert list(compare(before, after).points["verdict"]) == ["same", "slower", "faster"]
    assert list(compare(before, after, 0.02).points["verdict"]) == ["slower", "slower", "faster"]
    assert not compare(before, after, 0.5).regressed
    noisy = compare(source(noise=0.5), source(lambda p: 1.1, noise=0.5))
    assert set(noisy.points["verdict"]) == {"unclear"} and not noisy.regressed


def test_a_wild_run_hides_no_other_points_regression():
    after = runs_of(lambda p: amdahl(p) * (1.2 if p == 4 else 1), (1, 2, 4), 3, 0.03, seed=1)
    after[0]["seconds"] *= 10
    assert compare(source(), study_of(after).source).points["verdict"].iloc[-1] == "slower"


def test_single_runs_are_judged_by_a_stated_noise():
    assert not compare(source(repeat=1), source(lambda p: 1.08, repeat=1)).regressed
    comparison = compare(source(repeat=1), source(lambda p: 1.3, repeat=1))
    assert comparison.regressed and "taken to be 5%" in comparison.notes[0]


def test_a_point_that_now_fails_is_a_regression():
    after = source(status=lambda p: "failed" if p == 4 else "ok", cause="Rank 3 crashed.")
    comparison = compare(source(), after)
    assert comparison.regressed and list(comparison.broken["ranks"]) == [4]
    assert compare(source(), source(status="failed")).regressed


def test_lone_series_are_matched_whatever_their_names_and_lone_points_are_named():
    comparison = compare(source(series="old"), source(ranks=(2, 4, 8), series="new"))
    assert list(comparison.points["ranks"]) == [2, 4]
    assert "only before has them: 'old' on 1 rank." in comparison.notes[0]


def test_another_layout_is_compared_with_a_note():
    assert not compare(source(), source(nodes=2)).notes
    (note,) = compare(source(nodes=1), source(nodes=2)).notes
    assert note.endswith("nodes: 1 before, 2 after.")


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ({"ranks": (8, 16)}, "no point in common"),
        ({"origin": "emulated"}, "no point in common"),
        ({"kind": "weak"}, "kind 'strong' before and 'weak' after"),
        ({"timer": "wall"}, "timer 'recorded' before and 'wall' after"),
    ],
)
def test_unlike_studies_are_refused(after, message):
    with pytest.raises(PerfkitError, match=message):
        compare(source(), source(**after))

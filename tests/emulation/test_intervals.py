"""What the views make of an emulated run's interval."""

import pytest
from studies import write_study

import perfkit


def study(folder, slowdown, error=1.2):
    write_study(folder, ranks=(1, 2), repeat=1, kind="weak", times=lambda p: work(10))
    emulated = {"origin": "emulated", "low_factor": 1 / error, "high_factor": error}
    write_study(
        folder, ranks=(16,), repeat=3, kind="weak", times=lambda p: work(10 * slowdown), **emulated
    )
    return perfkit.load(folder)


def work(seconds):
    return {("step", "solve"): seconds, ("step/MPI", "communication"): 1e-6}


def test_repeats_that_agree_do_not_narrow_it(tmp_path):
    point = study(tmp_path, 1).scaling().iloc[-1]
    assert list(point[["low", "high"]]) == pytest.approx([10 / 1.2, 12], rel=1e-4)
    assert point["efficiency_high"] == pytest.approx(1.2, rel=1e-4)


@pytest.mark.parametrize(("slowdown", "named"), [(1.15, False), (1.5, True)])
def test_a_verdict_begins_with_what_was_measured_and_names_no_loss_within_it(
    tmp_path, slowdown, named
):
    [diagnosis] = study(tmp_path, slowdown).diagnose()
    assert diagnosis.verdict[0].startswith("On 2 ranks it takes 10.0 s")
    assert bool(diagnosis.losses) == named == ("Largest loss" in " ".join(diagnosis.verdict))


def test_a_change_within_it_is_no_regression(tmp_path):
    before = study(tmp_path / "before", 1)
    assert study(tmp_path / "near", 1.15).compare(before).result != "regression"
    assert study(tmp_path / "far", 2).compare(before).result == "regression"

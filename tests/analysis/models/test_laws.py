from math import log2

import numpy as np
import pytest
from formulas import amdahl, runs_of, study_of

import perfkit
from perfkit.analysis.models.regression import normal_matrix, solve

LAWS = {
    "Amdahl": ("strong", amdahl, "Amdahl's law"),
    "nearly ideal": ("strong", lambda p: 0.01 + 100 / p, "Amdahl's law"),
    "nearly serial": ("strong", lambda p: 90 + 10 / p, "Amdahl's law"),
    "ideal": ("strong", lambda p: 3e-6 / p, "ideal speedup"),
    "past a peak": ("strong", lambda p: 1 + 100 / p + 0.9 * p, "Amdahl's law with contention"),
    "reduction": ("strong", lambda p: 100 / p + 0.2 * log2(p), "Amdahl's law with contention"),
    "halo": ("strong", lambda p: 100 / p + 7 / p**0.5, "Amdahl's law with a slowly shrinking cost"),
    "superlinear": ("strong", lambda p: 100 / p**1.15, "superlinear speedup"),
    "flat": ("weak", lambda p: 7, "a constant time"),
    "log": ("weak", lambda p: 10 + 0.5 * log2(p), "a growth law"),
    "p log p": ("weak", lambda p: 3 + 0.01 * p * log2(p), "a growth law"),
    "bare p log p": ("weak", lambda p: 0.5 * p * log2(p), "a growth law"),
    "p log p, called strong": ("strong", lambda p: 3 + 2 * p * log2(p), "a growth law"),
    "root": ("weak", lambda p: 4 + p**0.5 * log2(p) ** 2, "a growth law"),
    "Gustafson": ("weak", lambda p: 10 * p / (0.2 + 0.8 * p), "Gustafson's law"),
}


def model_of(*arguments, **fields):
    (model,) = perfkit.fit(study_of(runs_of(*arguments, **fields))).models.values()
    return model


@pytest.mark.parametrize("ranks", [(2, 4, 8, 16), (1, 2, 3, 4, 6), (48, 96, 192, 480, 960, 1920)])
@pytest.mark.parametrize(("kind", "law", "name"), LAWS.values(), ids=LAWS)
def test_exact_times_give_their_law(kind, law, name, ranks):
    model = model_of(law, ranks, kind=kind)
    assert model.is_law
    assert model.at(16 * ranks[-1]) == pytest.approx(law(16 * ranks[-1]), rel=0.002)
    assert model.curve.name == name


@pytest.mark.parametrize("case", ["Amdahl", "p log p", "log", "Gustafson"])
def test_three_exact_points_are_enough(case):
    kind, law, _ = LAWS[case]
    assert model_of(law, (1, 2, 4), kind=kind).at(64) == pytest.approx(law(64), rel=0.02)


@pytest.mark.parametrize("case", ["Amdahl", "p log p", "past a peak"])
def test_times_typed_with_four_digits_still_give_their_law(case):
    kind, law, _ = LAWS[case]
    model = model_of(lambda p: float(f"{law(p):.4g}"), (1, 3, 9, 27, 81), kind=kind)
    assert model.at(16 * 81) == pytest.approx(law(16 * 81), rel=0.02)


def test_amdahl_matches_an_independent_weighted_fit():
    runs = runs_of(amdahl, 2 ** np.arange(8), noise=0.005)
    ranks, seconds = np.array([(run["ranks"], run["seconds"]) for run in runs]).T
    shared, serial = np.polyfit(1 / ranks, seconds, 1, w=1 / seconds)
    curve = perfkit.fit(study_of(runs)).models["strong"].curve
    assert curve.at(1000) == pytest.approx(serial + shared / 1000)
    assert curve.serial_fraction == pytest.approx(0.02, rel=0.02)


def test_gustafson_gives_its_serial_fraction():
    curve = model_of(LAWS["Gustafson"][1], kind="weak").curve
    assert curve.serial_fraction == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("law", "written"),
    [
        (lambda p: amdahl(p) + 3 * (p > 8), "T(p) = 2 + 98/p, plus 3 for p > 8"),
        (lambda p: amdahl(p) * (1.4 if p > 8 else 1), "T(p) = 2 + 98/p, times 1.4 for p > 8"),
        (lambda p: amdahl(p) * (0.6 if p > 4 else 1), "T(p) = 2 + 98/p, times 0.6 for p > 4"),
    ],
)
def test_a_step_is_found_where_it_shows(law, written):
    model = model_of(law, 2 ** np.arange(7))
    assert model.formula == written
    assert model.at(1024) == pytest.approx(law(1024))


def test_one_point_past_the_first_node_is_a_step_and_not_a_slope():
    def law(p):
        return 10 + 4 * (p > 16)

    model = model_of(law, 2 ** np.arange(6), 3, 0.01, kind="weak", nodes=lambda p: -(-p // 16))
    assert model.curve.step.after == 16
    assert model.at(256) == pytest.approx(14, rel=0.03)


def test_sweeping_matches_lapack_and_rejects_dependent_columns():
    columns = np.random.default_rng(0).uniform(1, 2, (2, 9, 4))
    columns[..., 3] = 2 * columns[..., 0]
    found = solve(normal_matrix(columns), np.array([[0, 1, 2], [0, 1, 3]]))
    for problem, matrix in enumerate(columns[..., :3]):
        coefficients, (squares,), *_ = np.linalg.lstsq(matrix, np.ones(9))
        assert found.coefficients[:, 0, problem] == pytest.approx(coefficients)
        assert found.squares[0, problem] == pytest.approx(squares)
        assert found.inverse[..., 0, problem] == pytest.approx(np.linalg.inv(matrix.T @ matrix))
    assert np.isinf(found.squares[1]).all()

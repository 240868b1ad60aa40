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
    "root": ("weak", lambda p: 4 + p**0.5, "a growth law"),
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


def typed(times, ranks=None, **fields):
    ranks = ranks or 2 ** np.arange(len(times))
    return model_of(dict(zip(ranks, times, strict=True)).get, ranks, timer="imported", **fields)


@pytest.mark.parametrize(
    ("times", "truth"),
    [
        ((211, 106, 57), 18),
        ((76.9, 38.6, 20.5), 6.7),
        ((23, 12, 7), 2.4),
        ((541, 275, 143, 81), 31),
    ],
)
def test_a_few_rounded_times_give_no_wild_law(times, truth):
    seconds, low, high = typed(times).predict(2 ** (len(times) + 1))
    assert low < truth < high and seconds == pytest.approx(truth, rel=0.3)


def test_whole_seconds_are_inside_their_intervals():
    random = np.random.default_rng(0)
    laws = [
        lambda p, whole=whole, serial=serial: whole * (serial + (1 - serial) / p)
        for whole, serial in random.uniform((20, 0), (99, 0.1), (300, 2))
    ]
    series = (
        runs_of(lambda p, f=f: round(f(p) * random.lognormal(0, 0.01)), (1, 2, 4), series=f"{n}")
        for n, f in enumerate(laws)
    )
    runs = [run | {"timer": "imported"} for own in series for run in own]
    table, truth = perfkit.fit(study_of(runs)).predict(16), [law(16) for law in laws]
    assert ((table["low"] < truth) & (truth < table["high"])).mean() > 0.9


@pytest.mark.parametrize("case", ["Amdahl", "past a peak", "halo", "log", "p log p"])
@pytest.mark.parametrize("count", [3, 4, 5, 6])
def test_the_prediction_moves_smoothly_with_the_last_time(case, count):
    kind, law, _ = LAWS[case]
    ranks, changes = 2 ** np.arange(count), np.linspace(0.9, 1.1, 201)
    series = (
        runs_of(
            lambda p, change=change: float(
                f"{1.2345 * law(p) * (change if p == ranks[-1] else 1):.4g}"
            ),
            ranks,
            **{"series": f"{change}", "kind": kind, "timer": "imported"},
        )
        for change in changes
    )
    ahead = perfkit.fit(study_of(*series)).predict(4 * ranks[-1])["seconds"]
    assert np.abs(np.diff(np.log(ahead))).max() < 0.2


def test_close_counts_do_not_make_fewer_ranks_faster():
    for ranks, times in (((100, 101, 102), (10, 10.4, 9.5)), ((96, 112, 128), (10, 10.4, 8.3))):
        seconds, low, high = typed(times, ranks).predict(64)
        assert seconds >= 10 and low < 10 * ranks[0] / 64 < high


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

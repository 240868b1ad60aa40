from math import log2

import pytest
from formulas import runs_of, study_of

import perfkit


def sweep(law, name="strong", sizes=(100, 200, 400), **options):
    return [
        run
        for n in sizes
        for run in runs_of(
            lambda p, n=n: law(p, n),
            series=f"{name}, n={n}",
            parameters={"n": n},
            seed=n,
            **options,
        )
    ]


def stencil(p, n):
    return 1e-4 * n**2 / p + 0.2 * log2(p) + 1


LAWS = [
    stencil,
    lambda p, n: n * (0.05 + 0.95 / p),
    lambda p, n: 1e-3 * n * log2(n) / p + 0.01 * p,
    lambda p, n: 1e-6 * n**3 / p + 1e-5 * n**2 / p**0.5,
]


@pytest.mark.parametrize("law", LAWS)
def test_an_exact_law_is_predicted_far_out_in_both(law):
    table = perfkit.fit(study_of(sweep(law)), size={"n": [150, 3200]}).predict(256)
    assert list(table["series"]) == ["strong, n=150", "strong, n=3200"]
    assert list(table["seconds"]) == pytest.approx([law(256, 150), law(256, 3200)], rel=0.001)
    near, far = table["high"] / table["low"]
    assert near < far


def test_the_formula_names_both_and_programs_stay_apart():
    study = study_of(sweep(stencil, "old"), sweep(lambda p, n: n / p, "new"))
    assert perfkit.fit(study, size={"n": 800}).formulas == {
        "old, n=800": "T(p, n) = 1 + 0.2·log2(p) + 0.0001·n^2/p",
        "new, n=800": "T(p, n) = 1·n/p",
    }


def test_a_noisy_law_is_inside_the_interval():
    fit = perfkit.fit(study_of(sweep(stencil, repeat=3, noise=0.02)), size={"n": 800})
    seconds, low, high = fit.models["strong, n=800"].predict(32)
    assert low < stencil(32, 800) < high
    assert seconds == pytest.approx(stencil(32, 800), rel=0.1)


def test_without_a_law_the_nearest_size_is_scaled():
    rough = {1: 100, 2: 40, 4: 33, 8: 13, 16: 12}
    study = study_of(sweep(lambda p, n: rough[p] * n**1.2))
    nearest = perfkit.fit(study).models["strong, n=400"]
    scaled = perfkit.fit(study, size={"n": 800}).models["strong, n=800"]
    assert scaled.at(64) == pytest.approx(nearest.at(64) * 2**1.2)
    assert scaled.formula == f"T(p, n) = (n/400)^1.2·T(p), where {nearest.formula}"


@pytest.mark.parametrize(
    ("sizes", "size", "message"),
    [
        ((100, 200), {"n": 5}, "3 fixed sizes"),
        ((1, 2, 3), {"m": 5}, "Unknown numeric parameter 'm'"),
        ((1, 2, 3), {"n": 0}, "Give sizes from"),
    ],
)
def test_what_cannot_be_fitted_is_refused(sizes, size, message):
    with pytest.raises(perfkit.PerfkitError, match=message):
        perfkit.fit(study_of(sweep(stencil, sizes=sizes)), size=size)

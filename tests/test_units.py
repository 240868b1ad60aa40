import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.units import amount, number, short_path


@given(st.floats(1e-9, 1e15))
def test_a_number_keeps_three_digits(value):
    assert float(number(value).replace(",", "")) == pytest.approx(value, rel=0.005)


def test_spellings():
    values = [0, 0.00002, 0.0001, 0.99999, 2.5, 100, 999.7, 12345.6, -0.5, math.nan]
    assert (
        " ".join(map(number, values)) == "0 0.0000200 0.000100 1.00 2.50 100 1,000 12,346 -0.500 –"
    )
    assert " ".join(map(amount, [4.0, 1.5, 40000.0])) == "4 1.5 40,000"


def test_a_long_path_loses_its_middle():
    path = "step/forward/solve/solver/KSPSolve/MPI"
    assert short_path(path, 40) == path
    assert short_path(path, 36) == "step/forward/…/solver/KSPSolve/MPI"
    assert short_path(path, 5) == "step/forward/…/KSPSolve/MPI"

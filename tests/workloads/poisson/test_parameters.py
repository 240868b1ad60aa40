import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import execute

from perfkit import PerfkitError
from perfkit.workloads.poisson import Poisson
from perfkit.workloads.poisson.layout import Decomposition
from perfkit.workloads.poisson.problem import _stencil_columns


@given(st.integers(1, 40), st.integers(0, 9), st.booleans())
def test_blocks_tile_the_grid_and_stencils_point_at_their_neighbours(ranks, spare, weak):
    grid = 2 + spare if weak else ranks + spare
    layout = Decomposition.of(grid, ranks, weak)
    blocks = [layout.block(rank) for rank in range(ranks)]
    points = np.array([(y, x) for rows, columns in blocks for y in rows for x in columns])
    assert len(np.unique(points, axis=0)) == len(points) == grid**2 * (ranks if weak else 1)
    for axis in (0, 1):
        assert np.ptp([len(block[axis]) for block in blocks]) <= (0 if weak else 1)

    stencils = np.concatenate([_stencil_columns(layout, *block) for block in blocks]).reshape(-1, 5)
    neighbours = points[:, None] + [(-1, 0), (0, -1), (0, 0), (0, 1), (1, 0)]
    assert np.array_equal(points[stencils], neighbours.clip(0, np.subtract(layout.shape, 1)))


@pytest.mark.parametrize(
    ("name", "value"),
    [("grid", 1), ("steps", 0), ("method", "x"), ("observed", 50), ("noise", np.nan), ("rtol", 0)],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(PerfkitError, match=f"{name} is .*Choose"):
        Poisson(**{name: value})


def test_a_grid_too_small_for_its_ranks_is_refused():
    Poisson(grid=5).check(7, weak=True)
    with pytest.raises(PerfkitError, match="at least 7"):
        Poisson(grid=5).check(7, weak=False)


def test_the_parameters_load_without_jax_or_mpi():
    program = "import sys, perfkit.workloads.poisson; print(*sys.modules)"
    assert not {"jax", "mpi4py", "petsc4py"} & set(
        execute(sys.executable, "-c", program).stdout.split()
    )

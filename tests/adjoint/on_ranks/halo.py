from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from common import RANK, SIZE, WORLD, assert_linear, close, eager
from mpi4py import MPI

from perfkit import PerfkitError, adjoint


def blocks(whole, edges, depths, periodic):
    """This rank's block of the whole array, and the same block with its ghost cells."""
    padded, inner, outer = whole, [], []
    place = np.unravel_index(RANK, [len(e) - 1 for e in edges])
    for axis, (e, i, depth, wraps) in enumerate(zip(edges, place, depths, periodic, strict=True)):
        widths = [(depth * (a == axis),) * 2 for a in range(whole.ndim)]
        padded = np.pad(padded, widths, "wrap" if wraps else "constant")
        inner.append(slice(e[i], e[i + 1]))
        outer.append(slice(e[i], e[i + 1] + 2 * depth))
    return whole[tuple(inner)], padded[tuple(outer)]


def check_random_grids_against_padding_the_whole_array():
    """One to three axes, uneven blocks, and halos deeper than the blocks."""
    random = np.random.default_rng(SIZE)
    for case in range(60):
        dims = random.permutation(MPI.Compute_dims(SIZE, 1 + case % 3)).tolist()
        edges = [np.cumsum([0, *random.integers(1, 5, ranks)]) for ranks in dims]
        depths = random.integers(0, 6, len(dims)).tolist()
        periodic = (random.random(len(dims)) < 0.5).tolist()
        x, expected = blocks(random.normal(size=[e[-1] for e in edges]), edges, depths, periodic)
        exchange = partial(adjoint.halo_exchange, dims=dims, depth=depths, periodic=periodic)
        if case < 3:
            assert_linear(exchange, x, expected)
        else:  # without anything to compile
            x = np.pad(x, [(d, d) for d in depths])
            assert_linear(partial(exchange, padded=True), x, expected, transform=eager)


def check_chosen_axes_of_a_cartesian_communicator():
    comm = WORLD.Create_cart(MPI.Compute_dims(SIZE, 2), periods=[True, False])
    edges = [np.arange(ranks + 1) * 3 for ranks in comm.dims]
    whole = np.random.default_rng(0).normal(size=(edges[0][-1], edges[1][-1], 2, 4))
    x, expected = (a.transpose(2, 1, 0, 3) for a in blocks(whole, edges, [2, 2], [True, False]))
    exchange = partial(adjoint.halo_exchange, depth=2, axes=(-2, 1), comm=comm)
    assert_linear(exchange, x, expected)
    halved = jax.jit(exchange)(x.astype(jnp.bfloat16))
    assert np.array_equal(halved, expected.astype(jnp.bfloat16))


def check_padded_blocks_keep_their_boundary_values():
    x = jnp.array([-1.0, RANK, -2.0])
    exchange = partial(adjoint.halo_exchange, dims=[SIZE], padded=True)
    expected = [RANK - 1, RANK, RANK + 1 if RANK + 1 < SIZE else -2]
    assert_linear(exchange, x, expected)
    close(x, [-1, RANK, -2])


def check_pytrees_of_different_shapes_and_types():
    tree = {"u": np.full(2, RANK + 0.5), "marks": (np.full((1, 2), RANK),)}
    found = jax.jit(partial(adjoint.halo_exchange, dims=[SIZE], periodic=True))(tree)
    before, after = (RANK - 1) % SIZE, (RANK + 1) % SIZE
    close(found["u"], np.array([before, RANK, RANK, after]) + 0.5)
    assert found["marks"][0].tolist() == [[before] * 2, [RANK] * 2, [after] * 2]


def check_large_faces_in_a_loop():
    def advect(x):
        def step(u, _):
            return adjoint.halo_exchange(u, [SIZE], periodic=True)[:-2], None

        return jax.lax.scan(step, x, length=35)[0]

    whole = np.random.default_rng(0).normal(size=(SIZE, 2, 40_000))
    moved = np.roll(whole.reshape(2 * SIZE, -1), 35, axis=0).reshape(whole.shape)
    assert_linear(advect, whole[RANK], moved[RANK])


def check_bad_arguments():
    x = np.ones((2, 2))
    for keywords, message in [
        ({}, "number of ranks along each axis"),
        ({"dims": [SIZE + 1]}, "number of ranks along each axis"),
        ({"dims": [SIZE, 1, 1]}, "distinct axis"),
        ({"dims": [SIZE, 1], "axes": [1, -1]}, "distinct axis"),
        ({"dims": [SIZE], "depth": -1}, "zero or more"),
        ({"dims": [SIZE], "depth": [1, 2]}, "one for each entry"),
        ({"dims": [SIZE], "padded": True}, "no cells of its own"),
    ]:
        with pytest.raises(PerfkitError, match=message):
            adjoint.halo_exchange(x, **keywords)

"""Each transform of a program on the ranks, against that of a serial one on all their data."""

import os
from functools import partial
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from common import RANK, SIZE, WORLD, close
from jax import lax

from perfkit import PerfkitError, adjoint

LAST, AFTER, BEFORE = SIZE - 1, (RANK + 1) % SIZE, (RANK - 1) % SIZE
ONLY_FIRST, ONLY_LAST = np.eye(SIZE)[[0, LAST], :, None]
X = np.random.default_rng(0).uniform(0.5, 1, (SIZE, 3))
ROWS = np.arange(1.0, SIZE + 1)[:, None]


def down_the_line(x):
    got = adjoint.recv(jax.ShapeDtypeStruct((3,), float), BEFORE if RANK else None)
    adjoint.send(got + x, AFTER if AFTER else None)
    return got


def everywhere(x):
    return jnp.broadcast_to(x, (SIZE, *x.shape))


def serial_halo(xs):
    whole = jnp.pad(xs.ravel(), 2)
    return jnp.stack([whole[3 * rank : 3 * rank + 7] for rank in range(SIZE)])


# A rank's result from its own three numbers, and all the ranks' results from all of theirs.
OPERATIONS = [
    (lambda x: adjoint.bcast(x, LAST), lambda xs: everywhere(xs[LAST])),
    (lambda x: adjoint.reduce(x, LAST), lambda xs: ONLY_LAST * xs.sum(0)),
    (adjoint.allreduce, lambda xs: everywhere(xs.sum(0))),
    (adjoint.gather, lambda xs: ONLY_FIRST * xs.ravel()),
    (lambda x: adjoint.scatter(ROWS * x), lambda xs: ROWS * xs[0]),
    (adjoint.allgather, everywhere),
    (lambda x: adjoint.reduce_scatter(ROWS * x), lambda xs: ROWS * xs.sum(0)),
    (lambda x: adjoint.alltoall(ROWS * x), lambda xs: ROWS * xs.ravel()),
    (lambda x: adjoint.sendrecv(x, AFTER, BEFORE), lambda xs: jnp.roll(xs, 1, 0)),
    (down_the_line, lambda xs: jnp.tri(SIZE, k=-1) @ xs),
    (lambda x: adjoint.halo_exchange(x, [SIZE], depth=2), serial_halo),
]


def sparse_operations():
    """On a matrix that is not symmetric, and has x on its diagonal and next to it."""
    own = 3 * RANK + np.arange(3)
    columns = np.stack([own, (own + 1) % (3 * SIZE)], 1).ravel()
    pattern = adjoint.SparseMatrix(np.zeros(6), columns, [0, 2, 4, 6])

    def on_ranks(x):
        matrix = pattern.with_values(jnp.stack([3 + x, -x], 1).ravel())
        return jnp.stack([matrix.T @ x, adjoint.solve(matrix, x, rtol=1e-13)])

    def serial(xs):
        x = xs.ravel()
        matrix = jnp.diag(3 + x) - jnp.roll(jnp.diag(x), 1, 1)
        return jnp.hstack([y.reshape(SIZE, 3) for y in (x @ matrix, jnp.linalg.solve(matrix, x))])

    return [(on_ranks, serial)]


def combined(operations):
    """All in one pair of functions, which are not linear."""

    def on_ranks(x):
        return jnp.sin(jnp.concatenate([f(x * x).ravel() for f, _ in operations]))

    def serial(xs):
        return jnp.sin(jnp.hstack([f(xs * xs).reshape(SIZE, -1) for _, f in operations]))

    return on_ranks, serial


def total(function):
    return lambda x: function(x).sum()


def shared(function):
    """Column j of a Jacobian moves entry j on all the ranks at once."""
    return lambda xs: jax.jacfwd(lambda shift: function(xs + shift))(np.zeros(3))


def batch(x):
    return jnp.stack([x, x / 2], -1)


def batched(function):
    return lambda x: jax.vmap(function, -1, -1)(batch(x))


def along(function):
    return lambda x: jax.jvp(function, [x], [jnp.cos(x)])[1]


def gradient(function):
    return jax.grad(total(function))


# A transform on the ranks, and the serial one where that differs.
TRANSFORMS = {
    "grad": (gradient, None),
    "checkpoint": (lambda f: gradient(jax.checkpoint(f)), gradient),
    "vmap": (batched, None),
    "jvp": (along, None),
    "jacfwd": (jax.jacfwd, shared),
    "jacrev": (
        jax.jacrev,
        lambda f: lambda xs: jax.jacrev(lambda xs: f(xs).sum(0))(xs).swapaxes(0, 1),
    ),
    "hessian": (lambda f: jax.hessian(total(f)), lambda f: shared(gradient(f))),
}
COMPOSED = {
    "linearize": (lambda f: lambda x: jax.linearize(f, x)[1](jnp.cos(x)), along),
    "grad of linearize": (
        lambda f: gradient(lambda x: jax.linearize(f, x)[1](jnp.cos(x))),
        lambda f: gradient(along(f)),
    ),
    "vmap of grad": (lambda f: batched(gradient(f)), None),
    "grad of vmap": (lambda f: gradient(batched(f)), None),
    "grad of grad": (lambda f: gradient(gradient(f)), None),
    "grad of jvp": (lambda f: gradient(along(f)), None),
    "jvp of vmap": (lambda f: along(batched(f)), None),
    "vmap of jacfwd": (lambda f: batched(jax.jacfwd(f)), lambda f: batched(shared(f))),
    "jacfwd of jacfwd": (lambda f: jax.jacfwd(jax.jacfwd(f)), lambda f: shared(shared(f))),
}


def assert_as_serial(name, on_ranks, serial, outermost=jax.jit):
    transform, reference = (TRANSFORMS | COMPOSED)[name]
    with patch("perfkit.adjoint._primitive.region") as region:
        found = np.asarray(outermost(transform(on_ranks))(X[RANK]))
        jax.effects_barrier()
    calls = WORLD.allgather([call.args[0] for call in region.call_args_list])
    assert calls == [calls[0]] * SIZE, calls
    # One rank compiles the reference for all.
    expected = np.asarray(jax.jit((reference or transform)(serial))(X)) if RANK == 0 else None
    close(found, WORLD.scatter(expected), 1e-9)


def check_every_operation_under_every_transform():
    functions = combined(OPERATIONS + sparse_operations())
    for name in TRANSFORMS:
        assert_as_serial(name, *functions)


def once_in_a_while(function):
    def step(state):
        return state[0] + 1, function(state[1])

    return lambda x: lax.while_loop(lambda s: adjoint.allreduce(s[0]) < SIZE, step, (0, x))[1]


WRAPPERS = {
    "jit": jax.jit,
    "scan": lambda f: lambda x: lax.scan(lambda x, _: (f(x), None), x, length=2)[0],
    "invariant in a scan": lambda f: lambda x: lax.map(lambda a: a * f(x), np.ones(2)).sum(0),
    "cond": lambda f: lambda x: lax.cond(x[0] < 9, f, jnp.zeros_like, x),
    "checkpoint": jax.checkpoint,
    "checkpoint that saves": partial(
        jax.checkpoint, policy=jax.checkpoint_policies.everything_saveable
    ),
}


def lopsided(operation, wrappers):
    """Only the first rank's input is a variable, and only the last rank uses the result."""
    on_ranks, serial = combined([operation])
    inner, reference = lambda x: on_ranks(x)[:3], lambda xs: serial(xs)[:, :3]
    for wrap in wrappers:
        inner = wrap(inner)
        if wrap in (WRAPPERS["scan"], WRAPPERS["invariant in a scan"]):
            reference = wrap(reference)

    def function(x):
        result = inner(x if RANK == 0 else X[RANK])
        return result if RANK == LAST else jnp.zeros(3)

    return function, lambda xs: ONLY_LAST * reference(jnp.where(ONLY_FIRST, xs, X))


def check_random_programs_with_constant_inputs_and_unused_results():
    """PROGRAMS in the environment asks for more of them."""
    random, operations = np.random.default_rng(SIZE), OPERATIONS + sparse_operations()
    names = list(TRANSFORMS | COMPOSED)
    for case in range(int(os.environ.get("PROGRAMS", 5))):
        name = names[(5 * SIZE + case) % len(names)]
        wrappers = random.choice(list(WRAPPERS), random.integers(4)).tolist()
        index, eager = random.integers(len(operations)), random.random() < 0.2
        if RANK == 0:
            print(name, wrappers, index, eager, flush=True)
        functions = lopsided(operations[index], [WRAPPERS[wrapper] for wrapper in wrappers])
        assert_as_serial(name, *functions, (lambda f: f) if eager else jax.jit)


def check_a_function_that_was_compiled_before_it_is_differentiated():
    receive = jax.jit(lambda: adjoint.recv(np.zeros(3), BEFORE))
    send = jax.jit(lambda x: adjoint.send(x, AFTER))

    def loss(x):
        if RANK % 2 == 0 and RANK < LAST:
            send(x)
        return (receive() ** 2).sum() if RANK % 2 else 0.0

    loss(X[RANK])
    close(jax.grad(loss)(X[RANK]), 2 * X[RANK] * (RANK % 2 == 0 and RANK < LAST))


def check_a_rank_with_nothing_to_differentiate():
    def loss(own):
        return adjoint.allreduce(sum(own, 0.0)) ** 2

    close(jax.jit(jax.grad(loss))([] if RANK else [3.0]), [] if RANK else [6.0 * SIZE])


def check_while_loops():
    assert_as_serial("jacfwd", *lopsided(OPERATIONS[2], [once_in_a_while]))
    looped = once_in_a_while(adjoint.allreduce)
    for wrap in (lambda f: f, jax.jit, jax.checkpoint):
        found = jax.grad(wrap(lambda x: x @ looped(lax.stop_gradient(x))))(X[RANK])
        close(found, X.sum(0))
        with pytest.raises(PerfkitError, match="gradient of a while_loop"):
            jax.grad(wrap(lambda x: (looped(x), 0.0)[1]))(X[RANK])


def check_derivatives_of_the_users_own():
    identity = jax.custom_vjp(lambda x: adjoint.allreduce(x))
    identity.defvjp(lambda x: (adjoint.allreduce(x), None), lambda _, y: (y,))
    close(jax.jit(gradient(jax.checkpoint(identity)))(X[RANK]), np.ones(3))

    def solved(scale):
        def product(x):
            return scale * x + adjoint.allreduce(x)

        def solve(_, b):
            return (b - adjoint.allreduce(b) / (scale + SIZE)) / scale

        return lax.custom_linear_solve(product, jnp.ones(()), solve, symmetric=True)

    close(jax.jit(jax.grad(solved))(2.0), -1 / (2.0 + SIZE) ** 2)


def check_batches_that_differ_between_ranks_are_refused():
    if SIZE == 1:
        return
    for operation in (adjoint.allreduce, sparse_operations()[0][0], OPERATIONS[8][0]):
        with pytest.raises(PerfkitError, match="same batch size"):
            jax.vmap(operation)(np.ones((1 + RANK, 3)))
    with pytest.raises(PerfkitError, match="same batch size"):
        jax.vmap(partial(adjoint.halo_exchange, dims=[SIZE]))(np.ones((1 + RANK, 3)))
    with pytest.raises(PerfkitError, match="batched on all"):
        batched(along(lambda x: adjoint.allreduce(x if RANK else X[0])))(X[RANK])


def check_a_checkpointed_loop_keeps_only_its_checkpoints():
    def step(u, _):
        return jnp.sin(adjoint.halo_exchange(u, [SIZE])[2:]), None

    def run(u):
        leg = jax.checkpoint(lambda u, _: lax.scan(step, u, length=20))
        return lax.scan(leg, u, length=20)[0].sum()

    u = np.ones(1000)
    kept = jax.jit(jax.grad(run)).lower(u).compile().memory_analysis().temp_size_in_bytes
    assert kept < 60 * u.nbytes

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from common import RANK, SIZE, WORLD, assert_linear, close, eager
from mpi4py import MPI

from perfkit import PerfkitError, adjoint
from perfkit.adjoint import _primitive


def cases(comm):
    """Each operation, with this rank's input and its result computed from all the inputs."""
    rank, size, root = comm.rank, comm.size, comm.size - 1
    inputs = np.random.default_rng(0).normal(size=(size, size, 3))
    after, before = (rank + 1) % size, (rank - 1) % size

    def down_the_line(x):
        got = adjoint.recv(x, before if rank else None, tag=5, comm=comm)
        adjoint.send(got + x, after if after else None, tag=5, comm=comm)
        return got

    return inputs[rank], [
        (lambda x: adjoint.bcast(x, root, comm=comm), inputs[root]),
        (lambda x: adjoint.reduce(x, root, comm=comm), inputs.sum(0) * (rank == root)),
        (lambda x: adjoint.allreduce(x, comm=comm), inputs.sum(0)),
        (lambda x: adjoint.gather(x, root, comm=comm), inputs * (rank == root)),
        (lambda x: adjoint.scatter(x, root, comm=comm), inputs[root, rank]),
        (lambda x: adjoint.allgather(x, comm=comm), inputs),
        (lambda x: adjoint.reduce_scatter(x, comm=comm), inputs.sum(0)[rank]),
        (lambda x: adjoint.alltoall(x, comm=comm), inputs[:, rank]),
        (lambda x: adjoint.sendrecv(x, after, before, comm=comm), inputs[before]),
        (down_the_line, inputs[:rank].sum(0)),
    ]


def check_adjoint_identity_eagerly():
    x, operations = cases(WORLD)
    for operation, expected in operations:
        assert_linear(operation, x, expected, transform=eager)


def check_adjoint_identity_under_jit_and_scan():
    x, operations = cases(WORLD)
    for operation, expected in operations:
        scanned = lambda xs, operation=operation: jax.lax.map(operation, xs)  # noqa: E731
        assert_linear(scanned, np.stack([x, 2 * x]), np.stack([expected, 2 * expected]))


def check_adjoint_identity_on_a_split_communicator():
    comm = WORLD.Split(RANK == 1, -RANK)
    x, operations = cases(comm)
    for operation, expected in operations:
        assert_linear(operation, x, expected, comm, transform=eager)


def check_powers_of_a_broadcast_parameter():
    """On four ranks, the loss is 15 and its gradient 17. The second derivative is 14."""

    def loss(theta):
        return adjoint.reduce(adjoint.bcast(theta) ** RANK)

    found = jax.jit(lambda t: (*jax.value_and_grad(loss)(t), jax.grad(jax.grad(loss))(t)))(2.0)
    expected = {1: (1, 0, 0), 2: (3, 1, 0), 3: (7, 5, 2), 4: (15, 17, 14)}[SIZE]
    close(found, expected if RANK == 0 else (0, 0, 0))


WRAPPERS = {
    "bare": lambda f: f,
    "jit": jax.jit,
    "scan": lambda f: lambda x: jax.lax.map(f, x[None])[0],
    "cond": lambda f: lambda x: jax.lax.cond(x[0] > 0, f, jnp.zeros_like, x),
}


def check_constant_input_and_unused_output():
    """Only the first rank's input is a variable, and only the last rank uses the output."""
    for wrap in WRAPPERS.values():

        def loss(x, wrap=wrap):
            total = wrap(adjoint.allreduce)(x**2 if RANK == 0 else jnp.ones(1))
            return 5 * total[0] if RANK == SIZE - 1 else 0.0

        close(jax.jit(jax.grad(loss))(np.array([3.0])), [30 * (RANK == 0)])
    close(jax.grad(loss)(np.array([3.0])), [30 * (RANK == 0)])


def check_nested_calls_without_arguments():
    """The XLA of JAX 0.12 aborts on these if they are not inlined."""

    def nothing(*_):
        adjoint.allreduce(jnp.zeros(1))
        return (), ()

    def program():
        for _ in range(2):
            jax.jit(nothing)()
            jax.lax.scan(nothing, (), length=2, unroll=True)
        return adjoint.allreduce(1)

    assert jax.jit(program)() == SIZE


def check_order_of_independent_messages():
    """Large arrays make XLA use its thread pool, and the first message is ready last."""
    after, before = (RANK + 1) % SIZE, (RANK - 1) % SIZE

    def shifted(x):
        slow = jnp.sort(x) if RANK % 2 else x
        return jnp.stack([adjoint.sendrecv(y, after, before) for y in (slow, 2 * x, 3 * x)])

    x = np.arange(50_000.0) / 50_000
    assert_linear(shifted, x + RANK, np.outer([1, 2, 3], x + before))


def check_pytrees_and_types():
    tree = {kind: np.full(2, 1, kind) for kind in ("int32", "float16", "bfloat16", "complex64")}
    totals = jax.jit(adjoint.allreduce)({**tree, "bool": np.array([True, True])})
    assert all(total.tolist() == [SIZE, SIZE] for total in totals.values())
    assert all(totals[kind].dtype == kind for kind in tree)
    counted = jax.grad(lambda x: x * adjoint.allreduce(1))(1.0)
    assert counted == SIZE


def check_messages_of_different_sizes():
    after, before = (RANK + 1) % SIZE, (RANK - 1) % SIZE
    expected = np.full(before + 1, float(before))
    shift = lambda x: adjoint.sendrecv(x, after, before, like=expected)  # noqa: E731
    assert_linear(shift, np.full(RANK + 1, float(RANK)), expected, transform=eager)
    with pytest.raises(PerfkitError, match="sent 8 bytes where sendrecv expected 16"):
        adjoint.sendrecv(np.ones(1), after, before, like=np.ones(2))


def check_the_lowering_for_other_devices():
    rules = _primitive.mlir._platform_specific_lowerings["cpu"]
    for_cpu = rules.pop(_primitive.mpi_p)
    x, operations = cases(WORLD)
    assert_linear(operations[0][0], x, operations[0][1])
    rules[_primitive.mpi_p] = for_cpu


def check_linear_transpose_is_refused():
    with pytest.raises(PerfkitError, match="does not support linear_transpose"):
        jax.linear_transpose(adjoint.allreduce, 1.0)(1.0)


def check_other_code_is_differentiated_as_before():
    def loss(x):
        constant = jax.jit(jnp.sin)(1.0) + jax.checkpoint(jnp.cos)(1.0)
        return constant * jax.checkpoint(jnp.square)(x)

    close(jax.jit(jax.hessian(loss))(2.0), 2 * (np.sin(1) + np.cos(1)))


def check_bad_arguments():
    x = np.ones(SIZE + 1)
    for attempt, message in [
        (lambda: adjoint.bcast(x, SIZE), "Choose a rank from 0"),
        (lambda: adjoint.scatter(x), "one row per rank"),
        (lambda: adjoint.alltoall(x), "one row per rank"),
        (lambda: adjoint.reduce_scatter(x), "one row per rank"),
        (lambda: adjoint.send(x, SIZE), "dest is"),
        (lambda: adjoint.recv(x, MPI.ANY_SOURCE), "source is"),
        (lambda: adjoint.recv(x, 0, tag=MPI.ANY_TAG), "Name the tag"),
        (lambda: adjoint.allreduce(x, comm=MPI.COMM_NULL), "intracommunicator"),
    ]:
        with pytest.raises(PerfkitError, match=message):
            attempt()

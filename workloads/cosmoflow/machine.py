"""Setting a rank up on its node."""

import os

import jax
from mpi4py import MPI


def choose_device(world: MPI.Intracomm) -> tuple[int, int]:
    """Give a node's ranks a GPU each, if JAX sees any. Returns nodes, and GPUs on this one."""
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or each rank fills every GPU
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    devices = jax.local_devices()
    jax.config.update("jax_default_device", devices[node.rank % len(devices)])
    nodes = world.allreduce(int(node.rank == 0))
    return nodes, 0 if jax.default_backend() == "cpu" else node.size

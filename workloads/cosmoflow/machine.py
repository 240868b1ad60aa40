"""Setting a rank up on its node."""

import os

import jax
from mpi4py import MPI


def choose_device(node: MPI.Comm) -> int:
    """Give a node's ranks a GPU each, if JAX sees any. Returns how many they use."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or each rank fills every GPU
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    devices = jax.local_devices()
    jax.config.update("jax_default_device", devices[node.rank % len(devices)])
    return 0 if jax.default_backend() == "cpu" else node.size

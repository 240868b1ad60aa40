"""Setting a rank up on its node."""

import os

import jax
from mpi4py import MPI


def choose_device(node: MPI.Comm) -> int:
    """Share a node's GPUs among its ranks, if JAX sees any. Returns how many they use."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or each rank fills every GPU
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    devices = jax.local_devices()
    device = devices[node.rank % len(devices)]
    jax.config.update("jax_default_device", device)
    if jax.default_backend() == "cpu":
        return 0
    # A launcher may have shown each rank only its own GPU, which it then numbers 0.
    shown = os.environ.get("CUDA_VISIBLE_DEVICES")
    return len(set(node.allgather((shown, device.id))))

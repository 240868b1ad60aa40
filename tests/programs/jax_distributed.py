"""Sums over processes with jax.distributed. Each prints its time in that, by JAX's profiler."""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import perfkit

STEPS = 30


def start(count):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    lines = ([sys.executable, __file__, str(count), str(rank), address] for rank in range(count))
    sys.exit(max(process.wait() for process in list(map(subprocess.Popen, lines))))


def work(count, rank, address, folder):
    import jax

    jax.distributed.initialize(address, count, rank, coordinator_bind_address=address)
    step = jax.pmap(lambda w, x: w + 1e-9 * jax.lax.psum(x.T @ (x @ w), "i"), "i")
    weights, batch = jax.numpy.ones((1, 1024, 1024)), jax.numpy.ones((1, 512 // count, 1024))
    jax.profiler.start_trace(folder)
    for index in range(-2, STEPS):
        if not index:
            perfkit.ready()
        with perfkit.region("train"):
            weights = step(weights, batch).block_until_ready()
    with perfkit.region("report", "startup"):
        jax.profiler.stop_trace()
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
        events = (e for plane in profile.planes for line in plane.lines for e in line.events)
        sums = sorted((e.start_ns, e.duration_ns) for e in events if e.name.startswith("psum"))
        print(f"profiler: {sum(ns for _, ns in sums[-STEPS:]) / 1e9}")
        jax.distributed.shutdown()


if len(sys.argv) == 2:
    start(int(sys.argv[1]))
with tempfile.TemporaryDirectory() as scratch:
    work(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], scratch)

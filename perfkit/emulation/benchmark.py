"""The program behind `perfkit machine`. Each core runs one rank of it, on one node or several."""

import json
import os
import socket
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
from mpi4py import MPI
from scipy.sparse import diags_array

SIDE = 1000  # of a grid whose matrix, at 80 MB, is larger than a core's caches
LONG_MESSAGE = 1 << 20
WORLD = MPI.COMM_WORLD


def seconds(action: Callable[[], object], times: int) -> float:
    """Of one call: the median of some batches, which passes over warm-up and interruptions."""
    batches = []
    for _ in range(15):
        start = perf_counter()
        for _ in range(times):
            action()
        batches.append((perf_counter() - start) / times)
    return median(batches)


def round_trip(peer: int, size: int, times: int) -> float:
    message = [np.ones(size, np.uint8), MPI.BYTE]
    first, second = (WORLD.Recv, WORLD.Send) if WORLD.rank else (WORLD.Send, WORLD.Recv)
    return seconds(lambda: (first(message, peer), second(message, peer)), times)


def link(other: int) -> dict[str, float]:
    """Between rank 0 and another. Calls to MPI_PROC_NULL show how much of the time is Python's."""
    WORLD.Barrier()
    if WORLD.rank not in (0, other):
        return {}
    peer = other - WORLD.rank
    empty, full = round_trip(peer, 0, 1000), round_trip(peer, LONG_MESSAGE, 10)
    latency = max(empty - round_trip(MPI.PROC_NULL, 0, 1000), empty / 10) / 2
    return {
        "latency_us": latency * 1e6,
        "gigabytes_per_second": 2 * LONG_MESSAGE / (full - empty) / 1e9,
    }


def exchange(peer: int) -> float:
    out, into = np.ones((2, 8))
    return seconds(
        lambda: MPI.Request.Waitall([WORLD.Irecv(into, peer), WORLD.Isend(out, peer)]), 1000
    )


def main() -> None:
    hosts = WORLD.allgather(socket.gethostname())
    near = [rank for rank, host in enumerate(hosts) if host == hosts[0]]
    far = [rank for rank, host in enumerate(hosts) if host != hosts[0]]

    stencil = [-SIDE, -1, 0, 1, SIDE]
    matrix = diags_array([1.0] * 5, offsets=stencil, shape=(SIDE**2, SIDE**2), format="csr")
    vector = np.ones(SIDE**2)
    WORLD.Barrier()
    alone = seconds(lambda: matrix @ vector, 3) if WORLD.rank == 0 else 1
    WORLD.Barrier()
    together = WORLD.allgather(seconds(lambda: matrix @ vector, 3))

    described = {
        "cores_per_node": len(near),
        "memory_slowdown": max(1, median(together[rank] for rank in near) / alone),
        "call_us": max(0, exchange(WORLD.rank) - exchange(MPI.PROC_NULL)) / 3 * 1e6,
        "benchmark_seconds": alone,
        "inside": link(near[len(near) // 2]) if len(near) > 1 else None,
        "between": link(far[0]) if far else None,
    }
    if WORLD.rank == 0:
        Path(os.environ["PERFKIT_RESULTS"], "machine.json").write_text(json.dumps(described))


if __name__ == "__main__":
    main()

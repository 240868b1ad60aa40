"""What a collective costs once its ranks have arrived: a stage inside nodes, and one between.

Each takes the quicker of the textbook algorithms: a tree or recursive doubling for short data,
and scattering or a ring for long.
"""

from typing import Any

import numpy as np
import pandas as pd

from perfkit.emulation.machine import Link

FROM_ROOT, TO_ROOT = ("bcast", "scatter"), ("reduce", "gather")


def kind_of(function: str) -> str:
    """As in "allgather", for MPI_Iallgatherv."""
    name = function.lower().removeprefix("mpi_")
    return name.removeprefix("i").removesuffix("_block").removesuffix("v").replace("exscan", "scan")


def cost(kind: str, calls: pd.DataFrame, inside: Link, between: Link) -> tuple[Any, Any]:
    """Seconds inside nodes and between them.

    `calls` has each one's `ranks`, `nodes`, ranks on its `fullest` node, and the `largest` and
    `total` of its ranks' bytes.
    """
    ranks, nodes, fullest, size, total = (
        calls[name].to_numpy(float) for name in ("ranks", "nodes", "fullest", "largest", "total")
    )
    if kind == "alltoall":
        each = size / ranks
        return (
            _exchange(fullest, fullest - 1, (fullest - 1) * each, inside),
            _exchange(nodes, ranks - fullest, fullest * (ranks - fullest) * each, between),
        )
    if kind in ("gather", "scatter", "allgather"):
        own = total if kind == "allgather" else total * fullest / ranks
        return _stage("gather", fullest, own, inside), _stage("gather", nodes, total, between)
    return _stage(kind, fullest, size, inside), _stage(kind, nodes, size, between)


def _stage(kind: str, members: Any, size: Any, link: Link) -> Any:
    steps = np.ceil(np.log2(members))
    tree = steps * (link.latency + size * link.per_byte)
    in_pieces = steps * link.latency + (1 - 1 / members) * size * link.per_byte
    if kind in ("gather", "reduce_scatter"):
        return in_pieces
    return np.minimum(tree, 2 * in_pieces) if kind in ("bcast", "reduce", "allreduce") else tree


def _exchange(members: Any, peers: Any, size: Any, link: Link) -> Any:
    """Directly with each peer, or in doubling steps that each carry half of the data."""
    steps, seconds = np.ceil(np.log2(members)), size * link.per_byte
    in_steps = steps * link.latency + np.maximum(1, steps / 2) * seconds
    return np.minimum(peers * link.latency + seconds, in_steps)

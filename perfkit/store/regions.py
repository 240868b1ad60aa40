"""Reduces a run's per-rank timings to one row per region."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa


def lineage(path: str) -> Iterator[str]:
    """A region's path, then that of each region around it."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def summarise_regions(timings: pa.Table) -> dict[str, Any]:
    """The columns of `regions` for one run. A rank that never entered a region counts as zero."""
    encoded = timings["region"].combine_chunks().dictionary_encode()
    paths: list[str] = encoded.dictionary.to_pylist()
    row = encoded.indices.to_numpy()
    ranks, column = np.unique(timings["rank"].to_numpy(), return_inverse=True)
    categories = timings["category"].take(np.unique(row, return_index=True)[1]).to_pylist()

    own = np.zeros((len(paths), len(ranks)))
    np.add.at(own, (row, column), timings["seconds"].to_numpy())
    total = np.zeros_like(own)
    position = {path: index for index, path in enumerate(paths)}
    for child, path in enumerate(paths):
        for parent in (position[p] for p in lineage(path) if p in position):
            if categories[child] != "startup" or categories[parent] == "startup":
                total[parent] += own[child]

    return {
        "region": paths,
        "category": categories,
        "calls": np.bincount(row, timings["calls"].fill_null(0).to_numpy()) / len(ranks),
        "self_mean": own.mean(axis=1),
        "self_max": own.max(axis=1),
        "total_mean": total.mean(axis=1),
        "total_max": total.max(axis=1),
        "slowest_rank": ranks[own.argmax(axis=1)],
    }

"""The frames of sampled stacks, as arrays: a large study has millions of them."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

Frame = tuple[str, str]
"""A function and its library."""


class Frames:
    """Those of a `stacks` table, end to end and outermost first. A mask chooses among them."""

    def __init__(self, stacks: pd.DataFrame) -> None:
        functions, names, self.depths = _numbered(stacks["functions"])
        libraries, places, _ = _numbered(stacks["libraries"])
        self.numbers, pairs = pd.factorize(functions.astype(np.int64) * len(places) + libraries)
        named = (
            (names[pair // len(places)], places[pair % len(places)]) for pair in pairs.tolist()
        )
        self.distinct = np.fromiter(named, object, len(pairs))
        self.stack = np.repeat(np.arange(len(stacks), dtype=np.int32), self.depths)

    def mask(self, test: Callable[[str, str], Any]) -> Any:
        return np.array([bool(test(*frame)) for frame in self.distinct], bool)[self.numbers]

    def counts(self, mask: Any) -> Any:
        """How many each stack has."""
        return np.bincount(self.stack[mask], minlength=len(self.depths))

    def first(self, mask: Any) -> Any:
        """The positions of each stack's outermost."""
        chosen = np.flatnonzero(mask)
        return chosen[np.diff(self.stack[chosen], prepend=-1) > 0]

    def last(self, mask: Any) -> Any:
        chosen = np.flatnonzero(mask)
        return chosen[np.diff(self.stack[chosen], append=len(self.depths)) > 0]

    def identities(self) -> Any:
        """For each stack, a number that it shares with those of the same frames."""
        data, size = self.numbers.tobytes(), self.numbers.itemsize
        bounds = pairwise([0, *(size * self.depths.cumsum()).tolist()])
        return pd.factorize(np.array([data[start:end] for start, end in bounds], object))[0]

    def tuples(self, mask: Any = slice(None)) -> Any:
        """For each stack, its own."""
        frames = tuple(self.distinct[self.numbers[mask]].tolist())
        bounds = pairwise([0, *self.counts(mask).cumsum().tolist()])
        return np.fromiter((frames[start:end] for start, end in bounds), object, len(self.depths))


def _numbered(column: pd.Series) -> tuple[Any, list[str], Any]:
    """A column of lists: its texts as numbers, the text of each number, and the lists' lengths."""
    if column.empty:
        return np.zeros(0, int), [], np.zeros(0, int)
    lists = pa.table({"lists": column})["lists"]
    texts = pc.list_flatten(lists).dictionary_encode().unify_dictionaries().combine_chunks()
    lengths = pc.list_value_length(lists).to_numpy()
    return texts.indices.to_numpy(), texts.dictionary.to_pylist(), lengths

"""Tables as lists of arrays. Texts are numbered, since a large run has millions of rows."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from perfkit.store.schema import POINT_COLUMNS, TABLES

Arrays = Sequence[Any]


class Numbering(dict[Any, int]):
    """Numbers things in the order in which they are first asked for."""

    def __missing__(self, key: Hashable) -> int:
        return self.setdefault(key, len(self))

    def of(self, keys: Iterable[Hashable]) -> Any:
        return np.fromiter(map(self.__getitem__, keys), int)


def texts(known: Iterable[str | None], numbers: Any) -> Any:
    return pa.array(list(known), pa.string()).take(numbers)


def joined(parts: Iterable[Arrays], width: int) -> list[Any]:
    """The rows of all parts. A part's column may be one value, unless it is the last."""
    whole = [[np.full(len(part[-1]), c) if np.isscalar(c) else c for c in part] for part in parts]
    return [
        np.concatenate([np.zeros(0, int), *(part[at] for part in whole)]) for at in range(width)
    ]


def kept(columns: Arrays, rows: Any) -> list[Any]:
    return [column[rows] for column in columns]


def summed(columns: Arrays, keys: int) -> list[Any]:
    """Add up rows that agree in their first `keys` columns, and sort them by those."""
    sizes = [column.max(initial=0) + 1 for column in columns[:keys]]
    codes = np.ravel_multi_index(tuple(columns[:keys]), sizes)
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    sums = (np.add.reduceat(column[order], starts) for column in columns[keys:])
    return [*kept(columns[:keys], order[starts]), *sums]


def named(table: str, columns: Arrays) -> dict[str, Any]:
    given = ("run", *(POINT_COLUMNS if table == "timings" else ()))
    names = [name for name in TABLES[table].names if name not in given]
    return dict(zip(names, columns or [()] * len(names), strict=True))


def as_columns(table: str, rows: Iterable[tuple[Any, ...]]) -> dict[str, Any]:
    return named(table, list(zip(*rows, strict=True)))

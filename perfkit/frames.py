"""A DataFrame's rows as tuples. On a few rows, pandas' own operations cost more than the work."""

from collections import defaultdict, namedtuple
from functools import lru_cache
from typing import Any

import pandas as pd


def rows(table: pd.DataFrame) -> list[Any]:
    """Named tuples of Python values."""
    columns = (column.tolist() for _, column in table.items())
    return list(map(_row_type(*table.columns)._make, zip(*columns, strict=True)))


@lru_cache
def _row_type(*names: str) -> Any:
    return namedtuple("Row", names, rename=True)


def by_series(table: pd.DataFrame) -> dict[str, list[Any]]:
    """The same for each series, in order. A series that the table lacks has none."""
    found = defaultdict(list)
    for row in rows(table):
        found[row.series].append(row)
    return found

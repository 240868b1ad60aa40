"""A DataFrame's rows as tuples. On a few rows, pandas' own operations cost more than the work."""

from collections import defaultdict
from typing import Any

import pandas as pd


def rows(table: pd.DataFrame) -> list[Any]:
    """Named tuples of Python values."""
    return list(table.astype(object).itertuples(index=False))


def by_series(table: pd.DataFrame) -> dict[str, list[Any]]:
    """The same for each series, in order. A series that the table lacks has none."""
    found = defaultdict(list)
    for row in rows(table):
        found[row.series].append(row)
    return found

"""The form that every reader hands over: a row of text for each measurement."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from perfkit.errors import PerfkitError, unknown
from perfkit.importers.profile import Profile
from perfkit.importers.tables.cells import value_of
from perfkit.importers.tables.headings import key


@dataclass
class RawTable:
    cells: pd.DataFrame
    """Text, indexed by `line`, or by `entry` in a format where lines mean nothing."""
    title: str = ""
    """What the file says before its data."""
    settings: Sequence[str] = ()
    """Columns that the format declares to be parameters of a run."""
    profiles: Mapping[int, Profile] = field(default_factory=dict)
    """The regions of each line, in the unit of its time."""
    notes: list[str] = field(default_factory=list)
    semicolons: bool = False
    """Such a file comes from a country where a point may mark thousands."""
    sections: Sequence[str] = ()
    """The titles of its blocks of rows."""
    titled: bool = False
    """Whether those blocks are tables of their own, and not merely parted by comments."""
    unit_column: str | None = None
    """The column that gives each row's unit of time."""

    @classmethod
    def of_rows(
        cls,
        rows: Sequence[Mapping[str, object]],
        results: Iterable[str] | None = None,
        profiles: Sequence[Profile] = (),
        notes: Iterable[str] = (),
    ) -> "RawTable":
        """From dictionaries. Given the `results` among their keys, the rest are settings."""
        if not rows:
            raise PerfkitError("it holds no measurements. Give a file with at least one.")
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {n: ["" if row.get(n) is None else str(row[n]) for row in rows] for n in names}
        return cls(
            pd.DataFrame(columns, pd.RangeIndex(1, len(rows) + 1, name="entry"), dtype=object),
            settings=[] if results is None else [n for n in names if n not in {*results}],
            profiles=dict(enumerate(profiles, 1)),
            notes=list(dict.fromkeys(notes)),
        )


def find(name: str, names: Iterable[str], what: str = "column") -> str:
    """The name that a user means, whatever its case and punctuation."""
    names = list(names)
    matches = [n for n in names if n == name] or [n for n in names if key(n) == key(name)]
    if len(matches) != 1:
        raise unknown(what, name, names)
    return matches[0]


def named(cells: pd.DataFrame, *keys: str) -> str | None:
    """The first column that has one of these names."""
    return next((name for wanted in keys for name in cells.columns if key(name) == wanted), None)


def select(cells: pd.DataFrame, where: Mapping[str, object]) -> pd.DataFrame:
    """The rows that hold the given value, or one of a list of values, in each given column."""
    for name, wanted in where.items():
        column = cells[find(name.strip(), cells.columns)]
        present = {cell: value_of(cell.casefold()) for cell in column.unique()}
        kept: list[str] = []
        for value in map(str, wanted if isinstance(wanted, list | tuple | set) else [wanted]):
            alike = [cell for cell in present if present[cell] == value_of(value.casefold())]
            if not alike:
                raise unknown(str(column.name), value, present)
            kept += [value] if value in present else alike
        cells = cells[column.isin(kept)]
    return cells


def heads_blocks(column: "pd.Series[str]") -> bool:
    """Whether each value is written once, atop its rows, as merged cells are saved."""
    written = column != ""
    values, blocks = column[written], (written & ~written.shift(-1, fill_value=True)).sum()
    changing = not (values == values.shift()).any()
    return bool(blocks > max(1, len(values) / 2) and changing and written.iloc[0])


def listed(names: Iterable[object], most: int = 12) -> str:
    texts = [repr(name)[:60] for name in names]
    return (", ".join(texts[:most]) or "its columns") + (", ..." if len(texts) > most else "")


def on_lines(lines: Iterable[float], word: object = "line") -> str:
    unique = list(dict.fromkeys(map(int, lines)))
    return f"{word} {listed(unique, 6)}"

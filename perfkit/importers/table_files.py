"""A folder with a table per job, as one table."""

from dataclasses import replace

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers import logs
from perfkit.importers.folders import Files, chosen_group, naming, note_files
from perfkit.importers.formats import (
    file_bytes,
    read_table,
)
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables import headings
from perfkit.importers.tables.grid import NoTableError
from perfkit.importers.tables.header import names_time
from perfkit.importers.tables.table import RawTable, concatenated

_TABLE_SUFFIXES = (".csv", ".tsv", ".dat", ".txt", ".out", ".log", ".json", ".jsonl", ".xlsx", "")
_LARGEST_PLAIN_TABLE = 2**17
"""In a folder, a larger file is a table only if it is named .csv or .tsv."""


def read_tables(files: Files, options: ImportOptions) -> RawTable | None:
    """The tables of timings among the files. Those with the same headings make one."""
    groups: dict[str, dict[str, RawTable]] = {}
    for name, path in files.items():
        suffix = "" if path.suffix[1:].isdigit() else path.suffix.lower()
        delimited = suffix in (".csv", ".tsv")
        if suffix not in _TABLE_SUFFIXES or (
            not delimited and path.stat().st_size > _LARGEST_PLAIN_TABLE
        ):
            continue
        try:
            format, table = read_table(path, file_bytes(path), replace(options, table=None))
        except PerfkitError as error:
            if delimited and not isinstance(error, NoTableError):
                raise PerfkitError(f"{name}: {error}") from error
            continue
        if format != "tables":
            groups.setdefault(format, {})[name] = table
        elif columns := _timing_columns(table, options):
            groups.setdefault(f"tables of {', '.join(columns)}", {})[name] = table
    if not groups:
        return None
    tables = [*groups.values()][
        chosen_group({key: [*group] for key, group in groups.items()}, options)
    ]
    for name, table in tables.items():
        if options.ranks_regex:
            with naming(name):
                ranks = logs.printed_ranks(name, file_bytes(files[name]), options)
            table.cells["ranks"] = str(ranks or "")
        table.notes = [note for note in table.notes if not note.startswith("Passed over")]
    labels = [f"{name}:{row}" for name, table in tables.items() for row in table.cells.index]
    whole = concatenated([*tables.values()], pd.Index(labels, name="file"))
    paths = [name for name, table in tables.items() for _ in table.cells.index]
    whole.cells = whole.cells.rename(columns={"path": "path′"}).assign(path=paths)
    note_files(whole, files, [*tables])
    return whole


def _timing_columns(table: RawTable, options: ImportOptions) -> list[str]:
    """Its counts and times, if it has a time."""
    asked = {headings.key(name) for name in [*options.time_column, *options.rate_column]}
    names = list(table.cells.columns)
    times = [n for n in names if headings.key(n) in {*asked, "value"} or names_time([n])]
    counts = [name for name in names if headings.scale_unit(name)]
    rates = [name for name in names if counts and headings.is_rate(name)]
    return [*counts, *(times or rates)] if times or rates else []

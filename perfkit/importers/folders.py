"""What reading any folder takes: naming its files, and choosing among their kinds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables.table import RawTable, listed, table_number

Files = Mapping[str, Path]
"""By their paths within the folder."""


@contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except (PerfkitError, OSError) as error:
        raise PerfkitError(f"{name}: {error}" if name else str(error)) from error


def chosen_group(groups: Mapping[str, list[str]], options: ImportOptions) -> int:
    if len(groups) == 1 and options.table is None:
        return 0
    described = [f"{what}, in {listed(names, 2)}" for what, names in groups.items()]
    return table_number(described, options.table)


def note_files(table: RawTable, files: Files, read: list[str]) -> None:
    if others := sorted(files.keys() - read):
        table.notes.append(
            f"Read {len(read):,} of {len(files):,} files, and not {listed(others, 3)}."
        )

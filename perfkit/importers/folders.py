"""Many files as one table: a log or a profile per run, or a table per job."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.importers import logs
from perfkit.importers.formats import (
    MAX_BYTES,
    RunFile,
    file_bytes,
    may_be_log,
    read_runs,
    read_table,
)
from perfkit.importers.options import ImportOptions
from perfkit.importers.programs import log_formats
from perfkit.importers.tables import headings
from perfkit.importers.tables.grid import NoTableError
from perfkit.importers.tables.header import names_time
from perfkit.importers.tables.labels import counts_in
from perfkit.importers.tables.table import RawTable, concatenated, listed, table_number

Files = Mapping[str, Path]
"""By their paths within the folder."""
_TABLE_SUFFIXES = (".csv", ".tsv", ".dat", ".txt", ".out", ".log", ".json", ".jsonl", ".xlsx", "")
_LARGEST_PLAIN_TABLE = 2**17
"""In a folder, a larger file is a table only if it is named .csv or .tsv."""


def read_run_files(files: Files, options: ImportOptions) -> RawTable | None:
    """The runs in the logs and profiles among the files."""
    programs = log_formats(options.programs)
    found: dict[str, RunFile] = {}
    untimed: dict[str, int | None] = {}
    for name, path in files.items():
        if len(files) > 1 and path.stat().st_size > MAX_BYTES:
            continue
        with _naming(name if len(files) > 1 else ""):
            content = file_bytes(path)
            file = read_runs(path, content, programs, options)
            if not file and options.time_regex and (len(files) == 1 or may_be_log(path, content)):
                if (seconds := logs.printed_time(content, options)) is not None:
                    file = RunFile("logs", [({"time": seconds, "status": "ok"}, {})])
                elif path.suffix != ".err":
                    untimed[name] = _ranks(name, content, options, strict=False)
            if file and file.runs and file.format == "logs":
                _add_ranks(file, name, content, options)
            if file and file.runs:
                found[name] = file
    if options.time_regex:
        found = {name: file for name, file in found.items() if file.format == "logs"}
        if not any(row["time"] is not None for f in found.values() for row, _ in f.runs):
            raise PerfkitError(
                f"--time-regex {options.time_regex!r} matches nothing. Compare it with a log."
            )
        found |= _unfinished(untimed, found)
    if not found:
        return None
    groups: dict[str, dict[str, RunFile]] = {}
    for name, file in _without_copies(found).items():
        groups.setdefault(file.format, {})[name] = file
    chosen = [*groups.values()][_choice({f: [*group] for f, group in groups.items()}, options)]
    table = _run_table(chosen, options)
    _note_files(table, files, [*chosen])
    return table


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (PerfkitError, OSError) as error:
        raise PerfkitError(f"{name}: {error}" if name else str(error)) from error


def _ranks(name: str, log: bytes, options: ImportOptions, strict: bool = True) -> int | None:
    """`strict` is for a file that is known to be a log: a job script may say `-n $N`."""
    if not options.ranks_regex:
        said = counts_in(name)
        return options.assume_ranks or said.get("ranks") or said.get("processes")
    try:
        return logs.printed_ranks(name, log, options)
    except PerfkitError:
        if strict:
            raise
        return None


def _add_ranks(file: RunFile, name: str, log: bytes, options: ImportOptions) -> None:
    """The user's pattern goes before the program's own."""
    given = _ranks(name, log, options)
    for row, _ in file.runs:
        own = row.get("ranks")
        row["ranks"] = (
            given or own if options.ranks_regex else own or given
        ) or options.assume_ranks
        if not row["ranks"] and row["status"] == "ok":
            raise PerfkitError(
                f"--ranks-regex {options.ranks_regex!r} matches neither its path nor its text. "
                "Correct it, or give the count of such logs with --assume-ranks."
                if options.ranks_regex
                else "it gives no rank count that perfkit knows. Say where that is with "
                "--ranks-regex, which is tried on a log's path and then on its text."
            )


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", Path(name).name)


def _unfinished(
    untimed: Mapping[str, int | None], found: Mapping[str, RunFile]
) -> dict[str, RunFile]:
    """Files without a time that are named like the logs, or end like them and have a rank count."""
    shapes = {_shape(name) for name in found}
    endings = {Path(shape).suffix for shape in shapes} - {""}
    folders = Counter(Path(name).parent for name in found)
    return {
        name: RunFile("logs", [({"ranks": ranks, "time": None, "status": logs.UNFINISHED}, {})])
        for name, ranks in untimed.items()
        if _shape(name) in shapes
        or (ranks and Path(_shape(name)).suffix in endings and folders[Path(name).parent] != 1)
    }


def _without_copies(found: Mapping[str, RunFile]) -> dict[str, RunFile]:
    """A job's output often repeats the log beside it. The one that says more is kept."""
    kept: dict[object, list[str]] = {}
    fullest = sorted(
        found, key=lambda n: -sum(len(p) + sum(map(bool, r.values())) for r, p in found[n].runs)
    )
    for name in fullest:
        runs = [(row.get("program"), row["ranks"], row["time"]) for row, _ in found[name].runs]
        alike = kept.setdefault((Path(name).parent, *runs), [])
        if not alike or _shape(alike[0]) == _shape(name) or not runs[0][0]:
            alike.append(name)
    return {name: found[name] for name in sorted(name for names in kept.values() for name in names)}


def _run_table(files: Mapping[str, RunFile], options: ImportOptions) -> RawTable:
    runs = [(name, *run) for name, file in files.items() for run in file.runs]
    rows = [row | {"path": name} for name, row, _ in runs]
    notes = [note for file in files.values() for note in file.notes]
    table = RawTable.of_rows(rows, logs.RESULTS, notes=notes)
    labels = [
        name if len(file.runs) == 1 else f"{name}, run {number}"
        for name, file in files.items()
        for number in range(1, len(file.runs) + 1)
    ]
    table.cells = table.cells.set_axis(pd.Index(labels, name="file"))
    if "status" in table.cells and not (table.cells["status"] == "ok").any():
        remedy = (
            "" if options.time_regex else " If one did, say where its time is with --time-regex."
        )
        raise PerfkitError(f"no run finished: {listed(table.cells['status'].unique(), 3)}.{remedy}")
    table.cells = table.cells.loc[:, (table.cells != "").any()]
    table.settings = [name for name in table.settings if name in table.cells]
    if next(iter(files.values())).format == "Caliper profiles":
        # Its globals are not all settings, and it names its files at random.
        table.settings, table.cells["path"] = [], [str(Path(run[0]).parent) for run in runs]
    table.profiles = {label: run[2] for label, run in zip(labels, runs, strict=True)}
    return table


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
    tables = [*groups.values()][_choice({key: [*group] for key, group in groups.items()}, options)]
    for name, table in tables.items():
        table.cells = table.cells.rename(columns={"path": "path′"}).assign(path=name)
        if options.ranks_regex:
            with _naming(name):
                ranks = logs.printed_ranks(name, file_bytes(files[name]), options)
            table.cells["ranks"] = str(ranks or "")
        table.notes = [note for note in table.notes if not note.startswith("Passed over")]
    labels = [f"{name}:{row}" for name, table in tables.items() for row in table.cells.index]
    whole = concatenated([*tables.values()], pd.Index(labels, name="file"))
    _note_files(whole, files, [*tables])
    return whole


def _timing_columns(table: RawTable, options: ImportOptions) -> list[str]:
    """Its counts and times, if it has a time."""
    asked = {headings.key(name) for name in [*options.time_column, *options.rate_column]}
    names = list(table.cells.columns)
    times = [n for n in names if headings.key(n) in {*asked, "value"} or names_time([n])]
    counts = [name for name in names if headings.scale_unit(name)]
    rates = [name for name in names if counts and headings.is_rate(name)]
    return [*counts, *(times or rates)] if times or rates else []


def _choice(groups: Mapping[str, list[str]], options: ImportOptions) -> int:
    if len(groups) == 1 and options.table is None:
        return 0
    described = [f"{what}, in {listed(names, 2)}" for what, names in groups.items()]
    return table_number(described, options.table)


def _note_files(table: RawTable, files: Files, read: list[str]) -> None:
    if others := sorted(files.keys() - read):
        table.notes.append(
            f"Read {len(read):,} of {len(files):,} files, and not {listed(others, 3)}."
        )

"""Opens a SOURCE: a study folder, or timings that a user already has."""

import json
import os
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.importers.interpret.options import Reading
from perfkit.importers.interpret.runs import to_source
from perfkit.importers.interpret.table import Table, listed, select
from perfkit.importers.readers.formats import read_file, read_files
from perfkit.importers.readers.mlperf import LogFolder, read_logs
from perfkit.importers.readers.walking import files_below
from perfkit.store.layout import Layout
from perfkit.store.source import Source


def open_source(path: Path, reading: Reading | None = None) -> Source:
    path, reading = Path(os.path.expanduser(path)), reading or Reading()
    if Layout(path).manifest.is_file():
        from perfkit.store.folder import StudyFolder  # Parquet's import is slow

        return _chosen_runs(StudyFolder(path), reading)
    if not path.exists():
        raise PerfkitError(f"{path} does not exist. Give a study folder or a file of timings.")
    try:
        if not path.is_dir():
            return to_source(path.stem, read_file(path, reading), reading)
        if studies := [p.name for p in sorted(path.iterdir()) if Layout(p).manifest.is_file()]:
            raise PerfkitError(f"it holds studies. Give one of them: {listed(studies)}.")
        if logs := read_logs(path):
            return LogFolder(logs)
        if table := read_files(files_below(path), reading):
            return to_source(path.resolve().name, table, reading)
    except PerfkitError as error:
        raise PerfkitError(f"{path}: {error}") from error
    raise PerfkitError(
        f"{path} is not a study. Give the folder that a sweep wrote, one file of timings, or a "
        "folder of Caliper, PETSc or MLPerf logs."
    )


def _chosen_runs(study: Source, reading: Reading) -> Source:
    """A study says how it is to be read, so only `where` applies to it."""
    if reading.where and len(study.runs):
        rows = [json.loads(run.parameters) | vars(run) for run in study.records]
        kept = select(Table.of_rows(rows).cells, reading.where)
        study = study.only(kept["run"].astype(int))
    asked = "weak" if reading.weak else "strong"
    if reading.weak is not None and (study.runs["kind"] != asked).any():
        raise PerfkitError(
            f"{study.name} has runs that were not swept as {asked} scaling. Leave out --{asked}, "
            f"or choose runs with --where kind={asked}."
        )
    return study

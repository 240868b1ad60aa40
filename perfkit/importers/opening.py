"""Opens a SOURCE: a study folder, or timings that a user already has."""

import json
import os
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.importers.files import files_below
from perfkit.importers.formats import read_file, read_files
from perfkit.importers.mlperf import LogFolder, read_logs
from perfkit.importers.options import ImportOptions
from perfkit.importers.tables.runs import to_source
from perfkit.importers.tables.table import RawTable, listed, select
from perfkit.store.layout import Layout
from perfkit.store.source import Source


def open_source(path: Path, options: ImportOptions | None = None) -> Source:
    path, options = Path(os.path.expanduser(path)), options or ImportOptions()
    if Layout(path).manifest.is_file():
        from perfkit.store.folder import StudyFolder  # Parquet's import is slow

        return _chosen_runs(StudyFolder(path), options)
    if not path.exists():
        raise PerfkitError(f"{path} does not exist. Give a study folder or a file of timings.")
    try:
        if not path.is_dir():
            return to_source(path.stem, read_file(path, options), options)
        if studies := [p.name for p in sorted(path.iterdir()) if Layout(p).manifest.is_file()]:
            raise PerfkitError(f"it holds studies. Give one of them: {listed(studies)}.")
        if logs := read_logs(path):
            return LogFolder(logs)
        if table := read_files(files_below(path), options):
            return to_source(path.resolve().name, table, options)
    except PerfkitError as error:
        raise PerfkitError(f"{path}: {error}") from error
    raise PerfkitError(
        f"{path} is not a study. Give the folder that a sweep wrote, one file of timings, or a "
        "folder of Caliper, PETSc or MLPerf logs."
    )


def _chosen_runs(study: Source, options: ImportOptions) -> Source:
    """A study says how it is to be read, so only `where` applies to it."""
    if options.where and len(study.runs):
        rows = [json.loads(run.parameters) | vars(run) for run in study.records]
        kept = select(RawTable.of_rows(rows).cells, options.where)
        study = study.only(kept["run"].astype(int))
    asked = "weak" if options.weak else "strong"
    if options.weak is not None and (study.runs["kind"] != asked).any():
        raise PerfkitError(
            f"{study.name} has runs that were not swept as {asked} scaling. Leave out --{asked}, "
            f"or choose runs with --where kind={asked}."
        )
    return study

"""Opens a SOURCE: a study folder, or timings that a user already has."""

from pathlib import Path

import pandas as pd

from perfkit.errors import PerfkitError
from perfkit.store.folder import StudyFolder
from perfkit.store.layout import Layout
from perfkit.store.readers.options import Reading
from perfkit.store.schema import Run
from perfkit.store.source import Source


def open_source(path: Path, reading: Reading | None = None) -> Source:
    reading = reading or Reading()
    if Layout(path).manifest.is_file():
        return StudyFolder(path)
    if not path.exists():
        raise PerfkitError(f"{path} does not exist. Give a study folder or a file of timings.")
    if path.is_dir():
        raise PerfkitError(f"{path} is not a study. Give the folder that a sweep wrote.")
    table = pd.read_csv(path, dtype={"series": str})
    if not {"ranks", "seconds"} <= set(table.columns):
        raise PerfkitError(f"{path} needs the columns ranks and seconds.")
    if "kind" not in table:
        table["kind"] = "weak" if reading.weak else "strong"
    if "series" not in table:
        table["series"] = table["kind"]
    table["repeat"] = table.groupby(["series", "ranks"]).cumcount()
    rows = zip(
        *(table[c].tolist() for c in ["series", "ranks", "kind", "repeat", "seconds"]), strict=True
    )
    records = [
        Run(run, series, ranks, None, kind=kind, repeat=repeat, timer="imported", seconds=seconds)
        for run, (series, ranks, kind, repeat, seconds) in enumerate(rows)
    ]
    return Source(path.stem, records)

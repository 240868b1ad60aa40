"""Opens a SOURCE: a study folder, or timings that a user already has."""

from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.store.folder import StudyFolder
from perfkit.store.layout import Layout
from perfkit.store.source import Source


def open_source(path: Path) -> Source:
    if Layout(path).manifest.is_file():
        return StudyFolder(path)
    if not path.exists():
        raise PerfkitError(f"{path} does not exist. Give the folder that a sweep wrote.")
    raise PerfkitError(f"{path} is not a study. Give the folder that a sweep wrote.")

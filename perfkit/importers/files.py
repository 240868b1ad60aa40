"""Lists the logs that a folder may hold."""

import os
from pathlib import Path

from perfkit.errors import PerfkitError

MAX_FILES = 50_000


def files_below(folder: Path) -> list[Path]:
    """Ordinary files at any depth, except hidden ones."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = (name for name in folders if not name.startswith("."))
        files += (Path(parent, name) for name in names if not name.startswith("."))
        if len(files) > MAX_FILES:
            raise PerfkitError(f"There are over {MAX_FILES:,} files. Give the logs' own folder.")
    return sorted(filter(Path.is_file, files))

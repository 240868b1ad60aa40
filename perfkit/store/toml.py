"""Reads the small TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError

LARGEST = 1 << 20


def read_toml(path: Path, what: str) -> dict[str, Any]:
    if path.stat().st_size > LARGEST:
        raise PerfkitError(f"{path} is over 1 MiB, which no {what} needs. Check the name.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise PerfkitError(f"{path} is not TOML in UTF-8: {error}. Correct that line.") from None

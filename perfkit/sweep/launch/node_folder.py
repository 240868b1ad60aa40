"""This machine's own folder of records, as the process that runs the launcher sees it."""

import marshal
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from perfkit.record import node
from perfkit.record.packing import pack
from perfkit.sweep.records import parse_notes

PATIENCE_SECONDS = 2  # for killed ranks to be gone


def notes_here(raw: Path) -> list[dict[str, Any]]:
    """What the supervisors on this machine have noted so far."""
    with suppress(FileNotFoundError):
        notes = (path for folder in _folders(raw) for path in Path(folder).glob("*.rank"))
        return [parse_notes(path.read_bytes()) for path in notes]
    return []


def send_what_is_left(raw: Path) -> None:
    """Where the launcher has killed the ranks, their records may still be on this machine."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (folders := _folders(raw)) and time.monotonic() < deadline:
        folder = node.NodeFolder(folders[0], str(raw), pack)
        folder.leave()
        os.close(folder.member)
        time.sleep(0.01)


def _folders(raw: Path) -> list[str]:
    token = marshal.loads((raw / "launch").read_bytes())["token"]
    return list(filter(os.path.isdir, node.candidates(token)))

"""The files and environment variables that a run's processes were seen to use."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from perfkit.record.packing import ACCESSES
from perfkit.sweep.collect.raw import whole_entries
from perfkit.sweep.records import packed_files


class Stamp(NamedTuple):
    """What tells a file from its earlier versions without reading it."""

    size: int
    modified: int
    changed: int


@dataclass
class Accesses:
    began: int
    """When the run began, on the file system's clock."""
    read: dict[str, Stamp] = field(default_factory=dict)
    """Each as it was when it was first opened."""
    written: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)

    def add_read(self, path: str, stamp: Stamp) -> None:
        path = _tidy(path)
        self.read[path] = min(stamp, self.read.get(path, stamp), key=lambda one: one.changed)


def read_accesses(scratch: Path) -> Accesses:
    """Those of the ranks, and of the `--before` step."""
    started = scratch / "started"
    accesses = Accesses(started.stat().st_ctime_ns if started.exists() else 0)
    entries: set[bytes] = set()
    packed = list(packed_files(scratch / "raw"))
    for log in scratch.glob("*.accesses"):
        entries.update(log.read_bytes().split(b"\0")[:-1])
    for of_node in (file for name, file in packed if name == ACCESSES):
        entries.update(bytes(of_node.read()).split(b"\0"))
    for entry in filter(None, entries):
        kind, *numbers, name = os.fsdecode(entry).split(" ", 4)
        if kind == "r" and len(numbers) == len(Stamp._fields):  # a killed process leaves a part
            accesses.add_read(name, Stamp(*map(int, numbers)))
        elif kind == "w":
            accesses.written.add(_tidy(name))
        elif kind == "v":
            accesses.variables.add(name)

    modules = set()
    for of_process in (file for name, file in packed if name.endswith(".used")):
        for used in whole_entries(of_process):
            modules.update(used["modules"].items())
            accesses.variables.update(used["variables"])
    for file, stamp in modules:
        accesses.add_read(file, Stamp(*stamp))
    return accesses


def _tidy(path: str) -> str:
    """Links in the name stay, since pointing one elsewhere changes what a run reads."""
    above, parent, rest = path.rpartition("/../")
    return os.path.normpath(f"{os.path.realpath(above + parent)}/{rest}" if parent else path)

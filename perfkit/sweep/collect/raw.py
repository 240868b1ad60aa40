"""Reads the raw files that ranks leave: the supervisor's, the recorder's and the interposer's."""

import contextlib
import io
import marshal
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from perfkit.record import header
from perfkit.sweep.launch.files import read_notes

# These mirror record/interposer/record.h.
OTHER_THREAD, FIRST_TIMER = -1, -2
TO_PEER, TIMER_SPAN, AWAITED = -1, -2, -3


def _integers(names: str) -> list[tuple[str, str]]:
    return [(name, "i8") for name in names.split()]


EVENT = np.dtype(
    _integers("start end region function operation comm peer tag bytes request blocked")
)
RECORD = np.dtype(
    [
        ("header", "u1", header.SIZE),
        ("library", "S256", 64),
        ("timer", [*_integers("parent calls ns start"), ("name", "S96")], 1 << 12),
        ("total", _integers("region function caller calls bytes ns"), 1 << 18),
        ("long_call", EVENT, 1 << 13),
    ]
)


class MpiRecord:
    """The filled parts of the interposer's file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:

            def part(name: str, count: int) -> Any:
                kind, offset = RECORD.fields[name][:2]  # type: ignore[index]
                file.seek(offset)
                return np.frombuffer(file.read(count * kind.base.itemsize), kind.base)

            self.head, _ = header.read_header(file.fileno())
            self.libraries = [
                name.decode(errors="replace") for name in part("library", self.head["libraries"])
            ]
            self.timers = part("timer", self.head["timers"])
            self.totals = part("total", self.head["totals"])
            self.long_calls = part("long_call", self.head["long_calls"])

    def events(self) -> Any:
        return np.fromfile(self.path, EVENT, self.head["events"], offset=RECORD.itemsize)


class RegionsRecord:
    """The Python recorder's file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.nodes: dict[int, dict[str, Any]] = {}
        self.snapshots: dict[str, dict[str, Any]] = {}
        self.sources: list[str] = []
        for entry in _whole_entries(path):
            if "node" in entry:
                self.nodes[entry["node"]] = entry
            elif "snapshot" in entry:
                self.snapshots[entry["snapshot"]] = entry
            else:
                self.sources = entry["sources"]

    @property
    def marks_regions(self) -> bool:
        return any("name" in node and not is_automatic(node) for node in self.nodes.values())

    def spans(self) -> Any:
        """A trace's node, start and end, in rows."""
        path = self.path.with_suffix(".spans")
        return (np.fromfile(path) if path.exists() else np.empty(0)).reshape(-1, 3)


def is_automatic(node: dict[str, Any]) -> bool:
    """Whether the recorder made this region, and not the program."""
    return node["name"] in ("import", "compile") and node["category"] == "startup"


@dataclass
class RawRank:
    facts: dict[str, Any]
    """The supervisor's notes: host, cores, start, end, exit code and so on."""
    mpi: MpiRecord | None = None
    """Set where the rank's program initialised MPI."""
    python: RegionsRecord | None = None
    place: dict[str, int] = field(default_factory=dict)
    """The interposer's header, whether or not MPI was initialised."""

    @property
    def rank(self) -> int:
        return int(self.facts["rank"])


def read_ranks(folder: Path) -> list[RawRank]:
    """One entry for each process that the launcher started, in rank order."""
    files: dict[str, list[Path]] = defaultdict(list)
    for path in folder.glob("*.*"):
        files[path.name.partition(".")[0]].append(path)
    ranks = [_read_rank(folder / f"{stem}.rank", paths) for stem, paths in sorted(files.items())]
    ranks = [rank for rank in ranks if "rank" in rank.facts]
    for index, rank in enumerate(ranks):
        if rank.mpi and rank.mpi.head["size"] > 1:
            rank.facts["rank"] = rank.mpi.head["rank"]
        elif rank.rank < 0:
            rank.facts["rank"] = index
    return sorted(ranks, key=lambda rank: rank.rank)


def _read_rank(notes: Path, files: list[Path]) -> RawRank:
    """Of a rank's processes, take the one that used MPI, or marked regions, or is the program."""
    facts = read_notes(notes) if notes.exists() else {}
    whole = (p for p in files if p.suffix == ".mpi" and p.stat().st_size >= RECORD.itemsize)
    records = {path.stem: MpiRecord(path) for path in whole}
    pythons = {path.stem: RegionsRecord(path) for path in files if path.suffix == ".regions"}

    using_mpi = [stem for stem, record in records.items() if record.head["init_end"]]
    marking = [stem for stem, python in pythons.items() if python.marks_regions]
    program = f"{notes.stem}.{facts.get('pid')}"
    stem = (using_mpi or (marking if len(marking) == 1 else [program]))[0]
    record = records.get(stem)
    facts["mpi_programs"] = len(using_mpi)
    return RawRank(
        facts, record if using_mpi else None, pythons.get(stem), record.head if record else {}
    )


def _whole_entries(path: Path) -> Iterator[dict[str, Any]]:
    content = io.BytesIO(path.read_bytes())
    with contextlib.suppress(EOFError):
        while True:
            yield marshal.load(content)

"""Reads the files in which nodes send their ranks' records; record/packing.py has the format."""

import ast
import marshal
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from perfkit.record.packing import PIECE


@dataclass(frozen=True)
class PackedFile:
    """A file that a rank wrote. It is read only as far as it is asked for."""

    node_file: Path
    size: int
    pieces: list[tuple[int, int, int]]
    """The offset and length of each part that was written, and where it is in `node_file`."""

    def read(self, offset: int = 0, length: int | None = None) -> bytearray:
        """What was never written reads as zeros."""
        end = self.size if length is None else min(self.size, offset + length)
        content = bytearray(max(0, end - offset))
        if content:
            file = os.open(self.node_file, os.O_RDONLY)
            try:
                for start, size, position in self.pieces:
                    if start < end and offset < start + size:
                        first, last = max(start, offset), min(start + size, end)
                        part = memoryview(content)[first - offset : last - offset]
                        os.preadv(file, [part], position + first - start)
            finally:
                os.close(file)
        return content

    def array(self, offset: int, kind: Any, length: int) -> Any:
        return np.frombuffer(self.read(offset, length * np.dtype(kind).itemsize), kind)


@dataclass
class RankFiles:
    files: dict[str, PackedFile] = field(default_factory=dict)
    """By what follows `$PERFKIT_RECORD.` in their names."""

    def by_pid(self, suffix: str) -> dict[int, PackedFile]:
        """What the rank's processes wrote to `$PERFKIT_RECORD.<pid>.<suffix>`."""
        named = ((*name.partition("."), file) for name, file in self.files.items())
        return {int(pid): file for pid, _, ending, file in named if ending == suffix}

    @cached_property
    def facts(self) -> dict[str, Any]:
        return parse_notes(self.files["rank"].read())


def rank_files(raw: Path) -> list[RankFiles]:
    """Of each rank that has started, and whose node's file has arrived whole."""
    ranks: dict[tuple[Path, str], RankFiles] = defaultdict(RankFiles)
    for name, file in packed_files(raw):
        stem, _, rest = name.partition(".")
        ranks[file.node_file, stem].files[rest] = file
    found = (ranks[key] for key in sorted(ranks))
    return [rank for rank in found if "rank" in rank.files and "rank" in rank.facts]


def packed_files(raw: Path, nodes: int | None = None) -> Iterator[tuple[str, PackedFile]]:
    """Of all nodes, or of that many."""
    paths = list(raw.glob("*.node"))[:nodes]
    with ThreadPoolExecutor(4) as readers:
        indices = list(readers.map(_checked_index, paths))
    for path, index in zip(paths, indices, strict=True):
        for name, (size, pieces) in index.items():
            yield name, PackedFile(path, size, pieces)


def parse_notes(notes: bytes | bytearray) -> dict[str, Any]:
    """What a rank's supervisor has noted so far. A killed one may leave half a line."""
    facts: dict[str, Any] = {}
    for line in notes.split(b"\n")[:-1]:
        facts |= ast.literal_eval(line.decode())
    return facts


def _checked_index(path: Path) -> dict[str, Any]:
    """It is empty for a file that is damaged or cut short."""
    with path.open("rb") as file:
        if (end := file.seek(0, 2) - 8) < 8:
            return {}
        check = file.seek(0)
        for start in range(0, end, PIECE):
            check = zlib.crc32(file.read(min(PIECE, end - start)), check)
        if file.read() != check.to_bytes(8, "little"):
            return {}
        file.seek(end - 8)
        file.seek(int.from_bytes(file.read(8), "little"))
        return dict(marshal.loads(file.read()))

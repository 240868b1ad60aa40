"""Reads a process's samples. The layout mirrors record/interposer/stacks.h."""

from typing import Any

import numpy as np

from perfkit.record.header import MARKS
from perfkit.store.records import Samples
from perfkit.sweep.records import PackedFile

RUNNING, BLOCKED, SLEEPING, WAITING, IN_FILE, IN_MPI, IN_MPI_IO = range(7)
_HEAD = ("names", "text_length", "frames", "entries", "whole_stacks", "was_displaced")
_NAME = np.dtype([("hash", "u8"), *((name, "i4") for name in ("kind", "at", "length", "number"))])
_FRAME = np.dtype(
    [("hash", "u8"), ("parent", "i4"), ("name", "i4"), ("offset", "u4"), ("function", "u4")]
)
_ENTRY = np.dtype(
    [
        *(("region", "i8"), ("frame", "i4"), ("state", "i2"), ("beside", "i2")),
        *(("amounts", "3i8"), ("last_seen", "i8")),
    ]
)
_ENTRIES = 1 << 16
LAYOUT: Any = np.dtype(
    [
        ("head", "i8", len(_HEAD)),
        ("name", _NAME, 1 << 14),
        ("text", "u1", 1 << 22),
        ("frame", _FRAME, 1 << 17),
        ("entry", _ENTRY, _ENTRIES),
        ("saved", "i8", (len(MARKS), _ENTRIES, 3)),
    ]
)


def read_samples(file: PackedFile, since: str | None = None, until: str | None = None) -> Samples:
    """Those between two marks."""

    def part(name: str, kind: Any, count: int, skipped: int = 0) -> Any:
        return file.array(LAYOUT.fields[name][1] + skipped, kind, count)

    head = dict(zip(_HEAD, part("head", "i8", len(_HEAD)).tolist(), strict=True))
    entries = part("entry", _ENTRY, head["entries"])

    def at(mark: str) -> Any:
        return part("saved", ("i8", 3), len(entries), MARKS.index(mark) * _ENTRIES * 24)

    amounts = (at(until) if until else entries["amounts"]) - (at(since) if since else 0)
    kept = amounts[:, 1] > 0
    return Samples(
        names=part("name", _NAME, head["names"]),
        text=part("text", "u1", head["text_length"]).tobytes(),
        frames=part("frame", _FRAME, head["frames"]),
        entries=entries[kept],
        amounts=amounts[kept] / (1, 1e9, 1e9),
        whole_stacks=bool(head["whole_stacks"]),
        was_displaced=bool(head["was_displaced"]),
    )

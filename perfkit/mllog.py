"""MLLOG, the log format of the MLPerf benchmarks: one JSON event per line, after a marker."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

MARKER = ":::MLLOG "
SYNTHETIC = "synthetic_data"
"""The key that marks a run on generated data, which is never an MLPerf result."""

_EVENT_TYPES = {"start": "INTERVAL_START", "stop": "INTERVAL_END"}


class Event(NamedTuple):
    key: str
    time_ms: float
    """Unix time in milliseconds."""
    value: Any
    metadata: dict[str, Any]


def line(key: str, value: Any = None, *, time_ms: int | None = None, **metadata: Any) -> str:
    """One event, timed now by default. Keys that end in `_start` or `_stop` bound an interval."""
    return MARKER + json.dumps(
        {
            "namespace": "",
            "time_ms": time.time_ns() // 1_000_000 if time_ms is None else time_ms,
            "event_type": _EVENT_TYPES.get(key.rpartition("_")[2], "POINT_IN_TIME"),
            "key": key,
            "value": value,
            "metadata": metadata,
        }
    )


class Writer:
    """Writes each event to all of `streams` at once, so that a killed run keeps its log."""

    def __init__(self, *streams: TextIO) -> None:
        self._streams = streams

    def __call__(self, key: str, value: Any = None, **metadata: Any) -> None:
        caller = sys._getframe(1)
        origin: dict[str, Any] = {
            "file": Path(caller.f_code.co_filename).name,
            "lineno": caller.f_lineno,
        }
        text = line(key, value, **origin | metadata)
        for stream in self._streams:
            stream.write(text + "\n")
            stream.flush()


def events(log: Path | str, keys: Iterable[str] | None = None) -> Iterator[Event]:
    """The events in a log's file (a `Path`) or text (a `str`), in order.

    With `keys`, only the lines that hold one of them are decoded. Other output, a launcher's
    prefix before the marker, and lines that a crash cut short are passed over.
    """
    text = log.read_text(encoding="utf-8", errors="replace") if isinstance(log, Path) else log
    wanted = None if keys is None else set(keys)
    names = "" if wanted is None else f'(?:{"|".join(map(re.escape, sorted(wanted)))})"'
    decode = json.JSONDecoder().raw_decode
    for found in re.finditer(rf'"key" ?: *"{names}.*', text):
        start = text.rfind("\n", 0, found.start()) + 1
        marker = text.rfind(MARKER, start, found.end())
        if marker < 0:
            continue
        try:
            fields = decode(text[marker + len(MARKER) : found.end()])[0]
            event = Event(
                fields["key"],
                float(fields["time_ms"]),
                fields.get("value"),
                dict(fields.get("metadata") or {}),
            )
        except (ValueError, LookupError, TypeError):
            continue
        if wanted is None or str(event.key) in wanted:
            yield event

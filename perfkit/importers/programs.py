"""The patterns that describe a program's log: those of programs.toml, and the user's own."""

import re
import tomllib
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError, unknown
from perfkit.importers.extraction import MATCHES, Match
from perfkit.store.schema import CATEGORIES

Patterns = list[str]
"""Alternatives, of which the first that matches is used."""
_TIMER_GROUPS = ("name", "calls", "self_mean", "self_max", "total_mean", "total_max")


@dataclass
class LogFormat:
    """programs.toml explains the fields."""

    name: str
    banner: Patterns = field(default_factory=list)
    run: Patterns = field(default_factory=list)
    time: Patterns = field(default_factory=list)
    match: Match = "last"
    finer_time: Patterns = field(default_factory=list)
    ranks: Patterns = field(default_factory=list)
    threads: Patterns = field(default_factory=list)
    nodes: Patterns = field(default_factory=list)
    stage: Patterns = field(default_factory=list)
    end: Patterns = field(default_factory=list)
    error: Patterns = field(default_factory=list)
    program: Patterns = field(default_factory=list)
    settings: dict[str, Patterns] = field(default_factory=dict)
    final: dict[str, Patterns] = field(default_factory=dict)
    totals: dict[str, Patterns] = field(default_factory=dict)
    timers: Patterns = field(default_factory=list)
    timer: Patterns = field(default_factory=list)
    categories: dict[str, Patterns] = field(default_factory=dict)


def log_formats(own: str | PathLike[str] | None) -> list[LogFormat]:
    """The user's programs come first, and replace ours of the same name."""
    formats: dict[str, LogFormat] = {}
    for path in filter(None, [own, Path(__file__).with_name("programs.toml")]):
        try:
            for name, entry in tomllib.loads(Path(path).read_text("utf-8-sig")).items():
                formats.setdefault(name, _log_format(name, entry))
        except (OSError, ValueError, re.error, PerfkitError) as error:
            raise PerfkitError(f"--programs {path} cannot be used: {error}") from error
    return list(formats.values())


def _log_format(name: str, entry: Any) -> LogFormat:
    if not isinstance(entry, dict) or not {"banner", "time"} <= entry.keys():
        raise ValueError(f"[{name}] needs a banner and a time.")
    known = [key.name for key in fields(LogFormat)[1:]]
    values: dict[str, Any] = {}
    for key, value in entry.items():
        if key not in known:
            raise unknown("key", key, known)
        if key == "match":
            if value not in MATCHES:
                raise unknown("match", str(value), MATCHES)
            values[key] = value
        elif isinstance(getattr(LogFormat(name), key), list):
            values[key] = _patterns(value)
        elif isinstance(value, dict):
            values[key] = {part: _patterns(patterns) for part, patterns in value.items()}
        else:
            raise ValueError(f"write {key} as {key}.NAME = 'PATTERN'.")
    for category in values.get("categories", {}).keys() - {*CATEGORIES}:
        raise unknown("category", category, CATEGORIES)
    for groups in (re.compile(pattern).groupindex for pattern in values.get("timer", ())):
        if "name" not in groups or groups.keys() - {*_TIMER_GROUPS}:
            raise ValueError(
                f"timer needs a group `name`, and may have {', '.join(_TIMER_GROUPS[1:])}."
            )
    return LogFormat(name, **values)


def _patterns(value: Any) -> Patterns:
    patterns = value if isinstance(value, list) else [value]
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise ValueError(f"{value!r} is not a pattern in quotes.")
    return [re.compile(pattern).pattern for pattern in patterns]

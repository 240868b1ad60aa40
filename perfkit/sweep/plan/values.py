"""Reads an option's value, from a flag or from TOML. Each docstring is the remedy for a bad one."""

import math
import re
import shlex
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.sweep.plan.parameters import SCALE, Value, split_setting

LARGEST_COUNT = 100_000_000
LONGEST_SECONDS = 1e9


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def text(value: Any) -> str:
    """some text"""
    _require(isinstance(value, str | int | float) and "\0" not in str(value))
    return str(value)


def line(value: Any) -> str:
    """one line of text"""
    _require(text(value).isprintable())
    return text(value)


def texts(value: Any) -> tuple[str, ...]:
    """some text, or a list of texts"""
    return tuple(map(text, _listed(value)))


def words(value: Any) -> tuple[str, ...]:
    """a list of arguments, or a line with its quotes closed"""
    return texts(shlex.split(value) if isinstance(value, str) else value)


def flag(value: Any) -> bool:
    """true or false"""
    _require(str(value).lower() in ("true", "false"))
    return str(value).lower() == "true"


def amount(value: Any) -> int:
    """a whole number from 0 to 100 million"""
    number = float(text(value))
    _require(number.is_integer() and 0 <= number <= LARGEST_COUNT)
    return int(number)


def count(value: Any) -> int:
    """a whole number from 1 to 100 million"""
    _require(amount(value))
    return amount(value)


def counts(value: Any) -> tuple[int, ...]:
    """whole numbers from 1 to 100 million, as in 1,2,4"""
    items = [item for part in texts(value) for item in re.split(r"[,;\s]+", part) if item]
    _require(items)
    return tuple(sorted({count(item) for item in items}))


def seconds(value: Any) -> float:
    """a positive number of seconds, up to a billion, or h:mm:ss"""
    parts = [float(part) for part in text(value).split(":")]
    total = math.fsum(part * 60**place for place, part in enumerate(reversed(parts)))
    _require(len(parts) <= 3 and 0 < total <= LONGEST_SECONDS)
    return total


def slurm_time(value: Any) -> float:
    """a time as Slurm writes it: minutes, h:mm:ss or d-h:mm:ss"""
    days, dash, clock = text(value).rpartition("-")
    if dash:
        hours, minutes, rest = [*clock.split(":"), "0", "0"][:3]
        return seconds(f"{24 * amount(days) + amount(hours)}:{minutes}:{rest}")
    return seconds(clock if ":" in clock else f"{clock}:0")


def share(value: Any) -> float:
    """a percentage, as in 5%"""
    percent = float(text(value).removesuffix("%"))
    _require(text(value).endswith("%") and 0 < percent < 100)
    return percent / 100


def pattern(value: Any) -> str:
    """a regular expression"""
    re.compile(text(value).encode())
    return text(value)


def settings(value: Any) -> dict[str, tuple[Value, ...]]:
    """a table of parameters, each with a value or a list of values"""
    table: dict[str, Any] = value if isinstance(value, dict) else {}
    for name, given in map(split_setting, () if isinstance(value, dict) else texts(value)):
        table.setdefault(name, []).extend(given)
    for name, given in table.items():
        if name in SCALE:
            raise PerfkitError(f"{name} is not a parameter to --set. Use --{name}.")
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise PerfkitError(f"{name!r} cannot name a parameter. Use letters, digits and _.")
        _require(texts(given))
    return {name: tuple(dict.fromkeys(_listed(given))) for name, given in table.items()}

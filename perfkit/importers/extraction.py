"""Finds figures in a program's output by regular expression. Quick to import."""

import math
import mmap
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from re import _parser  # type: ignore[attr-defined]
from typing import Literal, get_args

from stringzilla import find, rfind

from perfkit.errors import PerfkitError

Match = Literal["first", "last", "sum"]
MATCHES: tuple[Match, ...] = get_args(Match)
Output = bytes | mmap.mmap

_LOOK_BACK = 500
"""How many bytes before its first fixed text a match may begin."""
_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "min": 60, "s": 1, "ms": 1e-3, "us": 1e-6}
_AMOUNT = re.compile(r"(\d*\.?\d+) *(min|ms|us|[dhms]) *")


class AmbiguousError(PerfkitError):
    """A pattern finds several values, and nothing says which to take."""


def mapped(path: Path) -> Output:
    """A file's bytes, read only as far as they are searched."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if path.stat().st_size else b""


def figure(
    pattern: str,
    output: Output,
    match: Match | None = None,
    *,
    start: int = 0,
    option: str = "",
    signed: bool = False,
) -> float | None:
    """The number that the pattern's group holds, or None if it matches nothing.

    A duration, as in `1:30:00` or `2m5.1s`, gives seconds. Without `match`, all matches must
    agree. Errors speak of the pattern as that of `option`.
    """
    texts = []
    for found in select(pattern, output, match, start):
        texts.append(text_of(found))
        if match is None and texts[-1] != texts[0]:
            raise AmbiguousError(
                f"{option} '{pattern}' is ambiguous: it finds both {texts[0]} and {texts[-1]}. "
                "Make it match one line only."
            )
    numbers = []
    for text in texts if match else texts[:1]:
        sign = -1 if signed and text.startswith("-") else 1
        if (value := number(text[sign < 0 :])) is None:
            raise PerfkitError(
                f"{option} found {text[:60]!r}, which is not a {'' if signed else 'positive '}"
                "number or h:mm:ss. Put its group around the number alone."
            )
        numbers.append(sign * value)
    return math.fsum(numbers) if numbers else None


def number(text: str) -> float | None:
    """Zero or more, from 12.5, Fortran's 1.25D+01, [d-]h:mm:ss or 1h 2m3.5s."""
    if text.replace(".", "", 1).isdecimal() and len(text) < 100:
        return float(text)
    text = text.lower()
    try:
        if _AMOUNT.match(text) and not _AMOUNT.sub("", text):
            return sum(float(count) * _SECONDS_IN[unit] for count, unit in _AMOUNT.findall(text))
        days, _, clock = text.rpartition("-") if ":" in text else ("", "", text)
        parts = [float(part) for part in clock.replace("d", "e").split(":")]
        value = 86400 * float(days or 0) + sum(p * 60**n for n, p in enumerate(reversed(parts)))
    except (ValueError, OverflowError):
        return None
    return value if len(parts) <= 3 and 0 <= value < math.inf else None


def text_of(found: re.Match[bytes]) -> str:
    """The first group that took part in the match, or all of it if the pattern has none."""
    groups = found.groups() or [found[0]]
    return next(filter(None, groups), b"").decode(errors="replace").strip()


def select(
    pattern: str, output: Output, match: Match | None = None, start: int = 0
) -> Iterator[re.Match[bytes]]:
    """The first match, the last, or all of them. `^` and `$` match at each line."""
    regex, fixed = _compiled(pattern)
    if match == "last":
        near = _before(output, rfind(memoryview(output), fixed, start), start) if fixed else start
        found = list(_matches(regex, fixed, output, near))
        yield from (found or list(_matches(regex, fixed, output, start)))[-1:]
        return
    for each in _matches(regex, fixed, output, start):
        yield each
        if match == "first":
            return


def _matches(
    regex: re.Pattern[bytes], fixed: bytes, output: Output, position: int
) -> Iterator[re.Match[bytes]]:
    """Skips to the pattern's fixed text with StringZilla, which is many times faster than `re`."""
    while position <= len(output):
        if (at := find(memoryview(output), fixed, position) if fixed else position) < 0:
            return
        if not (found := regex.search(output, _before(output, at, position))):
            return
        yield found
        position = found.end() + (found.end() == found.start())


def _before(output: Output, at: int, start: int) -> int:
    """The start of a line some way before `at`."""
    return max(start, output.rfind(b"\n", start, max(start, at - _LOOK_BACK)) + 1)


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> tuple[re.Pattern[bytes], bytes]:
    """With the first stretch of text that every match holds, if there is one."""
    try:
        regex = re.compile(pattern.encode(), re.MULTILINE)
    except re.error as error:
        raise PerfkitError(f"'{pattern}' is not a regular expression: {error}.") from None
    if regex.flags & (re.IGNORECASE | re.DOTALL) or re.search(r"\\s\\S|\\S\\s\]", pattern):
        return regex, b""
    fixed = bytearray()
    for kind, value in _parser.parse(regex.pattern):
        if kind == _parser.LITERAL:
            fixed.append(value)
        elif len(fixed) < 3:
            fixed.clear()
        else:
            break
    return regex, bytes(fixed) if len(fixed) >= 3 else b""

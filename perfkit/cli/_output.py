"""Results as text that fits the terminal, or as JSON. Piped text keeps its lines whole."""

import json
import math
import re
import shutil
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import pandas as pd

Columns = Mapping[str, Sequence[str]]

GAP = "  "
NARROWEST_TEXT = 24
"""A table's last column wraps, if it is text and has this much room."""


class _Wrapper(textwrap.TextWrapper):
    wordsep_re = re.compile(r"( +|(?<=/)(?=\w\w))")  # a path breaks between its names


def print_table(columns: Columns, left: Collection[str] = ()) -> None:
    click.echo(table(columns, left))


def print_paragraph(text: str, err: bool = False) -> None:
    click.echo(paragraph(text), err=err)


def print_lines(lines: Iterable[str]) -> None:
    """Many at a time, since each write has its cost."""
    lines = iter(lines)
    while some := list(islice(lines, 200)):
        click.echo("\n".join(some))


def heading(text: str) -> str:
    return "\n" + click.style(paragraph(text), bold=True)


def paragraph(text: str) -> str:
    text, room = printable(text), _room()
    return textwrap.fill(text, room, break_on_hyphens=False) if len(text) > room else text


def table(columns: Columns, left: Collection[str] = ()) -> str:
    """Columns under their headings, right-aligned except those named in `left`.

    Those that the terminal has no room for follow below, again after the first and `origin`.
    """
    padded = {}
    for name, texts in columns.items():
        cells = [name, *(texts if "".join(texts).isprintable() else map(printable, texts))]
        width = max(map(len, cells))
        padded[name] = [c.ljust(width) if name in left else c.rjust(width) for c in cells]
    room = _room()
    for gap in (GAP, " "):
        if len(gap.join(cells[0] for cells in padded.values())) <= room:
            return "\n".join([gap.join(row).rstrip() for row in zip(*padded.values(), strict=True)])

    first, *others = padded
    keys = [first, *(name for name in others[:2] if name == "origin")]
    widths = {name: len(cells[0]) + len(GAP) for name, cells in padded.items()}
    wraps = [*padded][-1] in left
    blocks = [[first]]
    for name in others:
        wrapping = wraps and name == others[-1]
        needed = min(widths[name], NARROWEST_TEXT) if wrapping else widths[name]
        if sum(map(widths.__getitem__, blocks[-1])) + needed - len(GAP) > room and name not in keys:
            blocks.append([*keys])
        blocks[-1].append(name)
    return "\n\n".join("\n".join(_rows([padded[n] for n in block], room)) for block in blocks)


def _rows(columns: Sequence[Sequence[str]], room: int) -> Iterator[str]:
    for *cells, last in zip(*columns, strict=True):
        start, last = GAP.join([*cells, ""]), last.rstrip()
        width = max(room - len(start), NARROWEST_TEXT - len(GAP))
        pieces = _Wrapper(width).wrap(last) if len(last) > width else [last]
        yield (start + f"\n{' ' * len(start)}".join(pieces)).rstrip()


def _room() -> int:
    return shutil.get_terminal_size((10_000, 0)).columns


def printable(text: str) -> str:
    """Users' text with nothing in it that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_json(fields: Mapping[str, Any]) -> None:
    """A line for each field, and for each record of a list. A number that is missing is null."""
    encode = json.JSONEncoder(allow_nan=False).encode  # with `indent` it is ten times slower
    lines = []
    for name, value in _plain(dict(fields)).items():
        nested = isinstance(value, list) and value and isinstance(value[0], dict | list)
        text = "[\n    " + ",\n    ".join(map(encode, value)) + "\n  ]" if nested else None
        lines.append(f"  {encode(name)}: {text or encode(value)}")
    click.echo("{\n" + ",\n".join(lines) + "\n}")


def records(rows: "pd.DataFrame") -> list[dict[str, Any]]:
    """As `to_dict("records")`, in a quarter of the time."""
    names = list(rows.columns)
    return [dict(zip(names, row, strict=True)) for row in rows.to_numpy(object).tolist()]


def _plain(value: Any) -> Any:
    """NumPy scalars as Python's, and None for what is not finite."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return _plain(value.item())

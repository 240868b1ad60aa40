"""Prints results as an aligned table or as JSON."""

import json
import math
import shutil
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import click


def print_table(columns: Mapping[str, Sequence[str]], left: Sequence[str] = ()) -> None:
    """Print columns of text under their headings, right-aligned except those named in `left`."""
    padded = []
    for heading, texts in columns.items():
        cells = [heading, *map(printable, texts)]
        width = max(map(len, cells))
        padded.append([c.ljust(width) if heading in left else c.rjust(width) for c in cells])
    for row in zip(*padded, strict=True):
        click.echo("  ".join(row).rstrip())


def print_paragraph(text: str, err: bool = False) -> None:
    width = shutil.get_terminal_size((10_000, 0)).columns  # piped text keeps its lines whole
    text = printable(text)
    if len(text) > width:
        text = textwrap.fill(text, width, break_on_hyphens=False)
    click.echo(text, err=err)


def printable(text: str) -> str:
    """Users' text with nothing in it that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_json(value: Any) -> None:
    click.echo(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    """NumPy scalars as Python's, and a number that is missing as null."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value

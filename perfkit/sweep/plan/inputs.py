"""The files of `--input`, and their places in a run's working folder."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.store.layout import Layout

LARGEST_DECK = 1 << 20
MOST_FILES = 10_000
CODE = (".py", ".sh", ".jl", ".R", ".pl")


def input_files(inputs: Sequence[str]) -> dict[Path, Path]:
    """Each file or empty folder by its place in the working folder: as given, or by name if it
    is outside."""
    placed: dict[Path, Path] = {}
    for given in map(Path, inputs):
        if not given.exists():
            raise PerfkitError(f"The --input {given} does not exist. Check its path.")
        for file in _contents(given):
            place = place_of(given) / file.relative_to(given)
            if placed.setdefault(place, file.absolute()).resolve() != file.resolve():
                raise PerfkitError(f"Two --input files would both be {place}. Rename one.")
            if len(placed) > MOST_FILES:
                raise PerfkitError(
                    f"--input holds over {MOST_FILES:,} files. Give the program their folder's "
                    "absolute path, and keep --input for the decks."
                )
    return placed


def _contents(path: Path, around: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, unless they lead back. Studies and git's own files are no input."""
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) not in around:
        inside = sorted(path.iterdir())
        if not inside:
            yield path
        for item in inside:
            if item.name != ".git" and not (item.is_dir() and _is_locked_or_study(item)):
                yield from _contents(item, (*around, real))


def _is_locked_or_study(folder: Path) -> bool:
    if not os.access(folder, os.R_OK | os.X_OK):  # such as lost+found
        return True
    return Layout(folder).manifest.exists() and (folder / ".lock").exists()


def deck_texts(inputs: Sequence[str]) -> Iterator[str]:
    return filter(None, map(deck_text, input_files(inputs).values()))


def shell_words(line: str | None) -> list[str]:
    """The parts of a shell line that may name files."""
    return re.findall(r"""[^\s'"<>|;&()]+""", line or "")


def is_inside(path: Path) -> bool:
    return not path.is_absolute() and ".." not in path.parts


def place_of(given: Path) -> Path:
    return given if is_inside(given) else Path(given.resolve().name)


def deck_text(file: Path) -> str | None:
    if (
        file.is_dir()
        or file.stat().st_size > LARGEST_DECK
        or b"\0" in (content := file.read_bytes())
    ):
        return None
    return content.decode(errors="surrogateescape")

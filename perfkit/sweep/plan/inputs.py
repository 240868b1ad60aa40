"""The files of `--input`, and their places in a run's working folder."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from perfkit.errors import PerfkitError

LARGEST_DECK = 1 << 20
MOST_FILES = 10_000
CODE = (".py", ".sh", ".jl", ".R", ".pl")


def input_files(inputs: Sequence[str]) -> dict[Path, Path]:
    """Each file, by its place in the working folder: as given, or by name if it is outside."""
    placed: dict[Path, Path] = {}
    for given in map(Path, inputs):
        if not given.exists():
            raise PerfkitError(f"The --input {given} does not exist. Check its path.")
        for file in given.rglob("*") if given.is_dir() else [given]:
            if not file.is_file():
                continue
            place = place_of(given) / file.relative_to(given)
            if placed.setdefault(place, file.absolute()).resolve() != file.resolve():
                raise PerfkitError(f"Two --input files would both be {place}. Rename one.")
            if len(placed) > MOST_FILES:
                raise PerfkitError(
                    f"--input holds over {MOST_FILES:,} files. Give the program their folder's "
                    "absolute path, and keep --input for the decks."
                )
    return placed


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
    if file.stat().st_size > LARGEST_DECK or b"\0" in (content := file.read_bytes()):
        return None
    return content.decode(errors="surrogateescape")

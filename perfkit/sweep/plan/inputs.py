"""Gives a run a fresh working folder, with its input decks filled in and large files linked."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.sweep.plan.parameters import Value, fill

LARGEST_DECK = 1 << 20
MOST_FILES = 10_000


def input_files(inputs: Sequence[str]) -> dict[Path, Path]:
    """Each file, by its place in the working folder: as given, or by name if it is outside."""
    placed: dict[Path, Path] = {}
    for given in map(Path, inputs):
        if not given.exists():
            raise PerfkitError(f"The --input {given} does not exist. Check its path.")
        for file in given.rglob("*") if given.is_dir() else [given]:
            if not file.is_file():
                continue
            place = _place(given) / file.relative_to(given)
            if placed.setdefault(place, file.absolute()).resolve() != file.resolve():
                raise PerfkitError(f"Two --input files would both be {place}. Rename one.")
            if len(placed) > MOST_FILES:
                raise PerfkitError(
                    f"--input holds over {MOST_FILES:,} files. Give the program their folder's "
                    "absolute path, and keep --input for the decks."
                )
    return placed


def deck_texts(inputs: Sequence[str]) -> Iterator[str]:
    return filter(None, map(_deck_text, input_files(inputs).values()))


def prepare(
    folder: Path, inputs: Sequence[str], values: Mapping[str, Value], command: Sequence[str]
) -> list[str]:
    """Fill the folder, and return the command as it must be written to run there."""
    for place, file in input_files(inputs).items():
        target, text = folder / place, _deck_text(file)
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.stat().st_size > LARGEST_DECK:
            target.symlink_to(file)
            continue
        content = fill(text, values).encode(errors="surrogateescape") if text else file.read_bytes()
        target.write_bytes(content)
        shutil.copymode(file, target)
    for given in map(Path, inputs):  # a command may name `cases/deck.in` as just `deck.in`
        if not (folder / given.name).exists():
            (folder / given.name).symlink_to(_place(given))
    copies = {Path(given).resolve(): _place(Path(given)) for given in inputs}
    return [reach(folder, word, copies) for word in command]


def reach(folder: Path, word: str, copies: Mapping[Path, Path]) -> str:
    """Make a file that the command names, such as its script, reachable from the folder."""
    path = Path(word)
    if not os.path.isfile(word) or (_is_inside(path) and (folder / path).exists()):
        return word
    if path.resolve() in copies:
        return f"./{copies[path.resolve()]}"
    if not _is_inside(path):
        return str(path.absolute())
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).symlink_to(path.absolute())
    return word


def shell_words(line: str | None) -> list[str]:
    """The parts of a shell line that may name files."""
    return re.findall(r"""[^\s'"<>|;&()]+""", line or "")


def _is_inside(path: Path) -> bool:
    return not path.is_absolute() and ".." not in path.parts


def _place(given: Path) -> Path:
    return given if _is_inside(given) else Path(given.resolve().name)


def _deck_text(file: Path) -> str | None:
    if file.stat().st_size > LARGEST_DECK or b"\0" in (content := file.read_bytes()):
        return None
    return content.decode(errors="surrogateescape")

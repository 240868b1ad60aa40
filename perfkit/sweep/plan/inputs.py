"""The files of `--input`, and their places in a run's working folder."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.store.layout import Layout
from perfkit.sweep.plan.parameters import Value, fill

LARGEST_DECK = 1 << 20
MOST_FILES = 10_000
SCRIPTS = (".py", ".sh", ".bash", ".jl", ".R", ".pl")
_SOURCES = re.compile(
    r".*\.(py[xi]?|ipynb|(ba|z|t?c|k)?sh|jl|r|p[lm]|rb|[ch](c|h|pp|xx)?|cuh?|hip|cl|f(or|\d\d)?"
    r"|rs|go|java|[jt]s|m|cmake|mk)|(gnu)?makefile|cmakelists\.txt",
    re.IGNORECASE,
)
_INTERPRETERS = re.compile(r"(python|pypy)[\d.]*t?|(ba|z|da)?sh|julia|perl|Rscript")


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


def decks(inputs: Sequence[str], command: Sequence[str]) -> dict[Path, str]:
    """The text of each file whose placeholders are filled, by its place. No source code is one."""
    words = [word for word in command if not word.startswith("-")]
    scripts = {
        os.path.realpath(script)
        for program, script in pairwise(words)
        if _INTERPRETERS.fullmatch(os.path.basename(program)) and not {"-m", "-c"} & {*command}
    }
    texts = {
        place: _small_text(file)
        for place, file in input_files(inputs).items()
        if not _SOURCES.fullmatch(file.name) and os.path.realpath(file) not in scripts
    }
    return {place: text for place, text in texts.items() if text and not text.startswith("#!")}


def filled_decks(
    inputs: Sequence[str], command: Sequence[str], values: Mapping[str, Value]
) -> list[Path]:
    return [place for place, text in decks(inputs, command).items() if fill(text, values) != text]


def shell_words(line: str | None) -> list[str]:
    """The parts of a shell line that may name files."""
    return re.findall(r"""[^\s'"<>|;&()]+""", line or "")


def is_inside(path: Path) -> bool:
    return not path.is_absolute() and ".." not in path.parts


def place_of(given: Path) -> Path:
    return given if is_inside(given) else Path(given.resolve().name)


def _small_text(file: Path) -> str | None:
    if (
        file.is_dir()
        or file.stat().st_size > LARGEST_DECK
        or b"\0" in (content := file.read_bytes())
    ):
        return None
    return content.decode(errors="surrogateescape")

"""Gives a run a fresh working folder, with its input decks filled in and large files linked.

A link leads to the study's own copy, so a program that rewrites its input cannot harm the original.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.store.layout import Layout
from perfkit.sweep.plan.inputs import CODE, LARGEST_DECK, deck_text, is_inside, place_of
from perfkit.sweep.plan.parameters import Value, fill
from perfkit.sweep.progress import say

NOTABLE_COPY = 1 << 30  # bytes


def copies_folder(layout: Layout) -> Path:
    return layout.root / ".cache" / "inputs"


@dataclass
class WorkingFolder:
    path: Path
    copies: Path
    read_only: bool
    """Whether other runs may use the same copies at the same time."""

    def add(self, place: Path, file: Path, values: Mapping[str, Value]) -> None:
        target = self.path / place
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.is_dir():
            target.mkdir(exist_ok=True)
        elif file.stat().st_size > LARGEST_DECK:
            target.symlink_to(self._shared_copy(file))
        elif text := deck_text(file):
            target.write_bytes(fill(text, values).encode(errors="surrogateescape"))
            shutil.copymode(file, target)
        else:
            shutil.copy(file, target)

    def reach(self, word: str, inputs: Mapping[Path, Path]) -> str:
        """Make a file that the command names, such as its script, reachable from the folder."""
        path = Path(word)
        if not os.path.isfile(word) or (is_inside(path) and (self.path / path).exists()):
            return word
        if path.resolve() in inputs:
            return f"./{place_of(inputs[path.resolve()])}"
        if not is_inside(path):
            return str(path.absolute())
        if word.endswith(CODE) or os.access(word, os.X_OK):  # finds its neighbours by its real path
            (self.path / path).parent.mkdir(parents=True, exist_ok=True)
            (self.path / path).symlink_to(path.absolute())
        else:
            self.add(path, path.absolute(), {})
        return word

    def _shared_copy(self, file: Path) -> Path:
        if not os.access(file, os.W_OK):  # so no run can harm it
            return file
        copy = self.copies / hashlib.sha256(os.fsencode(file)).hexdigest()[:16] / file.name
        if not _same(copy, file):
            copy.parent.mkdir(parents=True, exist_ok=True)
            _require_room(file, self.copies)
            with tempfile.TemporaryDirectory(dir=self.copies) as scratch:
                partial = Path(shutil.copy2(file, scratch))
                if self.read_only:
                    partial.chmod(partial.stat().st_mode & ~0o222)
                copy.parent.with_suffix(".original").write_bytes(os.fsencode(file))
                partial.replace(copy)
        return copy


def release_copies(layout: Layout, run: int) -> None:
    """After a run: it keeps a copy that it changed, and its other links lead to the originals."""
    copies = copies_folder(layout)
    for link in list(layout.results(run).rglob("*")) if copies.exists() else ():
        if link.is_symlink() and (copy := link.readlink()).is_relative_to(copies):
            original = Path(os.fsdecode(copy.parent.with_suffix(".original").read_bytes()))
            if copy.exists() and not _same(copy, original):
                copy.replace(link)
            else:
                link.unlink()
                link.symlink_to(original)


def _require_room(file: Path, folder: Path) -> None:
    size, free = file.stat().st_size, shutil.disk_usage(folder).free
    copying = f"{file} ({size / 2**30:,.1f} GiB) is copied, so that no run can overwrite it"
    remedy = "To use it in place, make it read-only, or give the program its absolute path"
    if size > free:
        raise PerfkitError(f"{copying}, but only {free / 2**30:,.1f} GiB is free. {remedy}.")
    if size > NOTABLE_COPY:
        say(f"{copying}. {remedy}.")


def _same(copy: Path, file: Path) -> bool:
    if not (copy.exists() and file.exists()):
        return False
    one, other = copy.stat(), file.stat()
    return one.st_size == other.st_size and abs(one.st_mtime - other.st_mtime) < 1e-3

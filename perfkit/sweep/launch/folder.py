"""Gives a run a fresh working folder, with its input decks filled in and large files linked.

A link leads to the study's own copy, so a program that rewrites its input cannot harm the original.
"""

import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.store.layout import Layout
from perfkit.sweep.plan.inputs import LARGEST_DECK, SCRIPTS, is_inside, place_of
from perfkit.sweep.progress import say

PLACED = "inputs.json"
NOTABLE_COPY = 1 << 30  # bytes


def copies_folder(layout: Layout) -> Path:
    return layout.root / ".cache" / "inputs"


@dataclass
class WorkingFolder:
    path: Path
    copies: Path
    read_only: bool
    """Whether other runs may use the same copies at the same time."""
    filled: list[str] = field(default_factory=list)

    def add(self, place: Path, file: Path, text: str | None = None) -> None:
        """`text` is that of a deck, once it is filled in."""
        target = self.path / place
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.is_dir():
            target.mkdir(exist_ok=True)
        elif file.stat().st_size > LARGEST_DECK:
            target.symlink_to(self._shared_copy(file))
        elif text is None:
            shutil.copy2(file, target)
        else:
            target.write_bytes(text.encode(errors="surrogateescape"))
            shutil.copymode(file, target)
            self.filled.append(str(place))

    def note_contents(self, scratch: Path) -> None:
        """So that what the run leaves unchanged can be told afterwards."""
        stamps = {str(path.relative_to(self.path)): _stamp(path) for path in self.path.rglob("*")}
        (scratch / PLACED).write_text(json.dumps({"stamps": stamps, "filled": self.filled}))

    def make_reachable(self, word: str, inputs: Mapping[Path, Path]) -> str:
        """Make a file that the command names, such as its script, reachable from the folder."""
        path = Path(word)
        if not os.path.isfile(word) or (is_inside(path) and (self.path / path).exists()):
            return word
        if path.resolve() in inputs:
            return f"./{place_of(inputs[path.resolve()])}"
        if not is_inside(path):
            return str(path.absolute())
        if word.endswith(SCRIPTS) or os.access(
            word, os.X_OK
        ):  # finds its neighbours by its real path
            (self.path / path).parent.mkdir(parents=True, exist_ok=True)
            (self.path / path).symlink_to(path.absolute())
        else:
            self.add(path, path.absolute())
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


def drop_unchanged_inputs(layout: Layout, run: int) -> list[Path]:
    """After a run, leave only what it made or changed, and the decks that were filled in for it.

    Those decks are returned.
    """
    noted, folder = layout.scratch(run) / PLACED, layout.results(run)
    if not noted.exists():
        return []
    placed = json.loads(noted.read_bytes())
    for place, stamp in sorted(placed["stamps"].items(), reverse=True):
        path = folder / place
        with suppress(OSError):  # it is gone, or a folder that holds results
            if path.is_symlink() and (copy := path.readlink()).is_relative_to(
                copies_folder(layout)
            ):
                original = Path(os.fsdecode(copy.parent.with_suffix(".original").read_bytes()))
                if copy.exists() and not _same(copy, original):
                    copy.replace(path)
            if stamp is None:
                path.rmdir()
            elif _stamp(path) == stamp and place not in placed["filled"]:
                path.unlink()
    return [folder / place for place in placed["filled"]]


def _stamp(path: Path) -> list[int] | None:
    """None for a folder. A copy has its original's time, so any write shows."""
    status = path.lstat()
    return None if stat.S_ISDIR(status.st_mode) else [status.st_size, status.st_mtime_ns]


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

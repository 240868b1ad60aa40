"""The files that a study's runs depend on, and whether they are still the same."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

LARGEST_HASHED = 1 << 28  # a larger file is known by its size and time


class WatchedFiles:
    """A file that a command names is an input, unless the first run to name it writes it."""

    def __init__(self, named: Iterable[str], earlier: Mapping[str, Any]) -> None:
        self.digests: dict[str, str] = dict(earlier.get("files", {}))
        self.outputs = set(earlier.get("outputs", ()))
        self.rewritten = set(earlier.get("rewritten", ()))
        """Outputs that were there before. A user's edit looks the same, but does not recur."""
        self._present = set(filter(_stamp, named))
        self._stamps: dict[str, tuple[int, int] | None] = {}

    def stored(self) -> dict[str, Any]:
        listed = {"outputs": sorted(self.outputs), "rewritten": sorted(self.rewritten)}
        return {"files": self.digests, **listed}

    def watch(self, paths: Iterable[str]) -> None:
        for path in set(paths) - set(self.digests) - self.outputs:
            if stamp := _stamp(path):
                self._stamps[path], self.digests[path] = stamp, _digest(path)

    def changed(self) -> str | None:
        for path, digest in self.digests.items():
            if (stamp := _stamp(path)) is None:
                return path
            if stamp != self._stamps.get(path) and _digest(path) != digest:
                return path
            self._stamps[path] = stamp
        return None

    def sort_out(self, named: Iterable[str], began_ns: int) -> str | None:
        """Class the files that a run named. Returns one that was wrongly taken for an output."""
        for path in filter(_stamp, set(named) - set(self.digests)):
            if os.stat(path).st_ctime_ns >= began_ns:
                self.rewritten |= {path} & (self._present - self.outputs)
                self.outputs.add(path)
            elif path in self.rewritten:
                return path
            else:
                self.watch([path])
        return None


def _stamp(path: str) -> tuple[int, int] | None:
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _digest(path: str) -> str:
    if os.path.getsize(path) > LARGEST_HASHED:
        return "size {} time {}".format(*_stamp(path) or ())
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

"""The tree of regions that one process has entered, and each thread's place in it.

Times are seconds on the monotonic clock. They and call counts are floats, which Python adds
faster than large integers.
"""

from __future__ import annotations

import marshal
import os
from array import array

from perfkit.errors import PerfkitError

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from typing import Any

MOST_NAMES = 50_000


class Node:
    """A region at one place in the tree. Raw files know it by its `id()`."""

    __slots__ = ("calls", "outer", "region", "seconds", "start", "steps")

    def __init__(self, outer: Node | None, region: Any) -> None:
        self.outer = outer or self
        self.region = region  # None in a thread's root
        self.start = self.seconds = self.calls = 0.0
        self.steps: Steps | None = None


class Line:
    """One thread's place. The interposer reads `open`, which must stay the first slot."""

    __slots__ = ("open", "timer")

    def __init__(self, root: Node) -> None:
        self.open = root
        self.timer: Any = (0,)  # the interposer's cell for the innermost open PETSc event


class Tree:
    """Writes each node to `path` as it appears, so that a killed run can still name its regions."""

    def __init__(self, path: str) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
        self.file: int | None = os.open(path, flags, 0o666)
        self.nodes: list[Node] = []
        self.names = 0
        self.idle_roots: dict[str, list[Node]] = {}

    def write(self, **entry: object) -> None:
        if self.file is not None:
            os.write(self.file, marshal.dumps(entry, 4))

    def add(self, outer: Node | None, region: object, **description: object) -> Node:
        self.grow()
        node = Node(outer, region)
        self.nodes.append(node)
        self.write(node=id(node), **description)
        return node

    def grow(self) -> None:
        self.names += 1
        if self.names > MOST_NAMES:
            raise PerfkitError(
                f"More than {MOST_NAMES:,} different regions and counters. "
                "Give every pass of a loop the same name, with no number in it."
            )


class Lease:
    """A thread's hold on a root. When the thread ends, the next of its name takes the root."""

    def __init__(self, tree: Tree, thread: str) -> None:
        thread = (
            "".join(letter for letter in thread if not letter.isdigit())
            .replace("- ", " ")
            .rstrip("-_")
            or "thread"
        )
        idle = tree.idle_roots.setdefault(thread, [])
        try:
            root = idle.pop()
        except IndexError:
            root = tree.add(None, None, thread=thread)
        self.root, self.idle = root, idle

    def __del__(self) -> None:
        if hasattr(self, "idle"):
            self.idle.append(self.root)


class Steps:
    """Times of single steps; past `LIMIT` of them, sums of ever longer stretches."""

    LIMIT = 2048

    def __init__(self) -> None:
        self.sums, self.starts = array("d"), array("d")
        self.stretch = 1
        self.room = 0  # steps still missing from the last sum

    def add(self, start: float, seconds: float) -> None:
        if not self.room:
            if len(self.sums) == self.LIMIT:
                self.sums = array("d", map(float.__add__, self.sums[::2], self.sums[1::2]))
                self.starts = self.starts[::2]
                self.stretch *= 2
            self.sums.append(0)
            self.starts.append(start)
            self.room = self.stretch
        self.sums[-1] += seconds
        self.room -= 1

    def stored(self) -> tuple[int, list[float], list[float]]:
        return self.stretch, list(self.sums), list(self.starts)


class StartupLog:
    """How the main thread's startup time grew, from which a sweep tells who waited for it."""

    def __init__(self) -> None:
        self.depth = 0
        self.restart(0)

    def restart(self, now: float) -> None:
        self.since, self.unlogged = now, 0.0
        self.entries: list[tuple[float, float]] = []  # when, and by how much

    def begin(self, now: float) -> None:
        self.since = self.since if self.depth else now
        self.depth += 1

    def end(self, now: float) -> None:
        self.depth -= 1
        if not self.depth:
            self.unlogged += now - self.since
            if self.unlogged > 2e-4 * 2 ** (len(self.entries) // 256):  # coarser as it grows
                self.entries.append((now, self.unlogged))
                self.unlogged = 0

"""The tree of regions that one process has entered, and each thread's place in it.

Times are seconds on the monotonic clock. They and call counts are floats, which Python adds
faster than large integers.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from typing import Any

MOST_NODES = 50_000


class RegionNode:
    """A region at one place in the tree. Raw files know it by its `id()`."""

    __slots__ = ("calls", "outer", "region", "seconds", "start", "steps")

    def __init__(self, outer: RegionNode | None, region: Any) -> None:
        self.outer = outer or self
        self.region = region  # None in a thread's root
        self.start = self.seconds = self.calls = 0.0
        self.steps: Steps | None = None


class ThreadState:
    """One thread's place. The interposer reads `open`, which must stay the first slot."""

    __slots__ = ("open", "timer")

    def __init__(self, root: RegionNode) -> None:
        self.open = root
        self.timer: Any = (0,)  # the interposer's cell for the innermost open PETSc event


class Tree:
    """Describes each node to `write` as it appears."""

    def __init__(self, write: Callable[[dict[str, Any]], object]) -> None:
        self.write = write
        self.nodes: list[RegionNode] = []
        self.idle_roots: dict[str, list[RegionNode]] = {}

    @property
    def is_full(self) -> bool:
        return len(self.nodes) >= MOST_NODES

    def add(self, outer: RegionNode | None, region: object, **description: object) -> RegionNode:
        node = RegionNode(outer, region)
        if not self.is_full:
            self.nodes.append(node)
            self.write({"node": id(node), **description})
        return node


class ThreadRoot:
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
        self.node, self.idle = root, idle

    def __del__(self) -> None:
        if hasattr(self, "idle"):
            self.idle.append(self.node)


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

    def stored(self) -> tuple[int, int, list[float], list[float]]:
        steps = self.stretch * len(self.sums) - self.room
        return steps, self.stretch, list(self.sums), list(self.starts)

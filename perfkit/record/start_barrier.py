"""Holds a rank until the common start of many instances.

The rank's supervisor loads this file, so it imports nothing of perfkit. A program says that it has
reached a sync point by opening that point's named pipe, and waits until the supervisor closes it.
"""

import _thread
import os
import time
from contextlib import suppress

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from perfkit.record.node import NodeFolder

SYNC_POINTS = ("launch", "mpi", "ready")
"""Before the program starts, as MPI_Init returns, and when the program calls `perfkit.ready`."""


def wait_for_start(node: "NodeFolder", expected: int, ready: str, go: str, pause: float) -> float:
    """Return the last time at which the start was seen not to have come.

    One rank flags how many of its node's are ready, from the `expected` number on, and looks for
    the start. The others wait for that one.
    """
    not_yet, flagged = time.monotonic(), expected - 1
    open(f"{node.stem}.ready", "w").close()
    turn = node.turn("starting")
    try:
        while not os.path.islink(f"{node.path}/started"):
            if (count := len(node.stems(".ready"))) > flagged:
                open(f"{ready}/{node.name}.{(flagged := count)}", "w").close()
            asked = time.monotonic()
            if os.listdir(go):  # NFS checks a listing with its server, but remembers a missing name
                node.is_first("started", repr(not_yet))
            else:
                not_yet = asked
                time.sleep(pause)
        return float(os.readlink(f"{node.path}/started"))
    finally:
        os.close(turn)


def ready_ranks(ready: str) -> int:
    flags = sorted((int(count), node) for node, count in (n.split(".") for n in os.listdir(ready)))
    return sum({node: count for count, node in flags}.values())


class BarrierMember:
    """Notes when the rank passes each sync point, and holds it at `sync_point`."""

    def __init__(
        self, node: "NodeFolder", expected: int, sync_point: str, **folders: object
    ) -> None:
        self.node, self.note, self.expected = node, node.note, expected
        self.sync_point, self.folders, self.pipes = sync_point, folders, f"{node.stem}-pipe"
        self._arrive("launch")
        for later in SYNC_POINTS[1:]:
            os.environ[f"PERFKIT_BARRIER_{later.upper()}"] = f"{self.pipes}-{later}"
            os.mkfifo(f"{self.pipes}-{later}")

    def listen(self) -> None:
        """Call this after the fork."""
        for later in SYNC_POINTS[1:]:
            _thread.start_new_thread(self._answer, (later,))

    def _answer(self, sync_point: str) -> None:
        with suppress(FileNotFoundError):  # the program has already ended
            pipe = os.open(f"{self.pipes}-{sync_point}", os.O_WRONLY)
            os.unlink(f"{self.pipes}-{sync_point}")  # so a sync point is passed once
            self._arrive(sync_point)
            os.close(pipe)

    def _arrive(self, sync_point: str) -> None:
        if sync_point == self.sync_point:
            self.note(not_yet=wait_for_start(self.node, self.expected, **self.folders))  # type: ignore[arg-type]
        self.note(**{f"passed_{sync_point}": time.monotonic()})

"""Holds a rank until the common start of many instances.

The rank's supervisor loads this file, so it imports nothing of perfkit. A program says that it has
reached a sync point by opening that point's named pipe, and waits until the supervisor closes it.
"""

import _thread
import os
import time
from collections.abc import Callable
from contextlib import suppress

SYNC_POINTS = ("launch", "mpi", "ready")
"""Before the program starts, as MPI_Init returns, and when the program calls `perfkit.ready`."""


def wait_for_start(ready: str, go: str, pause: float) -> float:
    """Flag this rank as ready, and return the last time at which the start had not yet come."""
    not_yet = time.monotonic()
    open(f"{ready}/{os.uname().nodename}-{os.getpid()}", "w").close()
    while True:
        asked = time.monotonic()
        if os.listdir(go):  # NFS checks a listing with its server, but remembers a missing name
            return not_yet
        not_yet = asked
        time.sleep(pause)


class BarrierMember:
    """Notes when the rank passes each sync point, and holds it at `sync_point`."""

    def __init__(self, note: Callable[..., None], sync_point: str, **folders: object) -> None:
        self.note, self.sync_point, self.folders = note, sync_point, folders
        self.pipes = f"{os.environ.get('TMPDIR') or '/tmp'}/perfkit-{os.urandom(8).hex()}"
        self._arrive("launch")
        os.mkdir(self.pipes, 0o700)
        for later in SYNC_POINTS[1:]:
            os.environ[f"PERFKIT_BARRIER_{later.upper()}"] = f"{self.pipes}/{later}"
            os.mkfifo(f"{self.pipes}/{later}")

    def listen(self) -> None:
        """Call this after the fork."""
        for later in SYNC_POINTS[1:]:
            _thread.start_new_thread(self._answer, (later,))

    def close(self) -> None:
        for later in SYNC_POINTS[1:]:
            with suppress(FileNotFoundError):
                os.unlink(f"{self.pipes}/{later}")
        with suppress(OSError):
            os.rmdir(self.pipes)

    def _answer(self, sync_point: str) -> None:
        with suppress(FileNotFoundError):  # the program has already ended
            pipe = os.open(f"{self.pipes}/{sync_point}", os.O_WRONLY)
            os.unlink(f"{self.pipes}/{sync_point}")  # so a sync point is passed once
            self._arrive(sync_point)
            os.close(pipe)

    def _arrive(self, sync_point: str) -> None:
        if sync_point == self.sync_point:
            self.note(not_yet=wait_for_start(**self.folders))  # type: ignore[arg-type]
        self.note(**{f"passed_{sync_point}": time.monotonic()})

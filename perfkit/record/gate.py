"""Holds a rank until the common start of many instances.

The rank's supervisor loads this file, so it imports nothing of perfkit. A program says that it has
reached a moment by opening that moment's named pipe, and waits until the supervisor closes it.
"""

import _thread
import os
import time
from collections.abc import Callable
from contextlib import suppress

MOMENTS = ("launch", "mpi", "ready")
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


class Holder:
    """Notes when the rank passes each moment, and holds it at `moment`."""

    def __init__(self, note: Callable[..., None], moment: str, **flags: object) -> None:
        self.note, self.moment, self.flags = note, moment, flags
        self.pipes = f"{os.environ.get('TMPDIR') or '/tmp'}/perfkit-{os.urandom(8).hex()}"
        self._reach("launch")
        os.mkdir(self.pipes, 0o700)
        for later in MOMENTS[1:]:
            os.environ[f"PERFKIT_GATE_{later.upper()}"] = f"{self.pipes}/{later}"
            os.mkfifo(f"{self.pipes}/{later}")

    def listen(self) -> None:
        """Call this after the fork."""
        for later in MOMENTS[1:]:
            _thread.start_new_thread(self._answer, (later,))

    def close(self) -> None:
        for later in MOMENTS[1:]:
            with suppress(FileNotFoundError):
                os.unlink(f"{self.pipes}/{later}")
        with suppress(OSError):
            os.rmdir(self.pipes)

    def _answer(self, moment: str) -> None:
        with suppress(FileNotFoundError):  # the program has already ended
            pipe = os.open(f"{self.pipes}/{moment}", os.O_WRONLY)
            os.unlink(f"{self.pipes}/{moment}")  # so a moment is passed once
            self._reach(moment)
            os.close(pipe)

    def _reach(self, moment: str) -> None:
        if moment == self.moment:
            self.note(not_yet=wait_for_start(**self.flags))  # type: ignore[arg-type]
        self.note(**{f"passed_{moment}": time.monotonic()})

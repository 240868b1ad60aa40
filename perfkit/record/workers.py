"""Records the processes that a Python program starts for itself, under `--launcher none`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from typing import Any

    from perfkit.record.recorder import Recorder

SERVERS = ("from multiprocessing.resource_tracker ", "from multiprocessing.forkserver ")
PAUSE = 0.05  # seconds between saves, where the program marks no regions


def leave_out_server(stem: str) -> None:
    """multiprocessing's own servers live as long as its workers, and are none of them."""
    is_server = any(server in word for word in getattr(sys, "orig_argv", ()) for server in SERVERS)
    if is_server and os.path.exists(f"{stem}.lifetime"):
        os.unlink(f"{stem}.lifetime")


def save_with_each_result(
    queues: Any, recorder: Recorder, save: Callable[[list[dict[str, Any]]], None]
) -> None:
    """A Pool ends its workers by SIGTERM, so each saves its totals before it hands in a result."""
    put, saved = queues.SimpleQueue.put, [0.0]

    def saving_put(queue: Any, item: Any) -> None:
        if sys._getframe(1).f_globals.get("__name__") == "multiprocessing.pool":
            now = recorder.clock()
            is_due = recorder.regions or recorder.counters or now - saved[0] > PAUSE
            if is_due and sys._getframe(1).f_code.co_name == "worker":
                saved[0] = now
                save(recorder.so_far())
        put(queue, item)

    queues.SimpleQueue.put = saving_put

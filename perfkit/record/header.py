"""The start of the interposer's file, as record.h lays it out.

The rank's supervisor loads this file, so it imports nothing of perfkit.
"""

import os

_BEFORE_PATH = (
    *("region", "in_call", "rank", "size", "init_end", "finalize_start", "first_sync", "last_sync"),
    *("libraries", "timers", "totals", "long_calls", "events", "lost_events", "lost_totals"),
)
_AFTER_PATH = (
    *("call_region", "call_start", "waiter", "threads_before", "threads_after"),
    *("exit", "shared_bytes"),
)
_PATH = slice(8 * len(_BEFORE_PATH), 8 * len(_BEFORE_PATH) + 4056)
SIZE = _PATH.stop + 8 * len(_AFTER_PATH)


def read_header(file: int) -> tuple[dict[str, int], str]:
    """Its numbers by name, and the MPI library that the program loaded."""
    content = os.pread(file, SIZE, 0).ljust(SIZE, b"\0")
    numbers = memoryview(content[: _PATH.start] + content[_PATH.stop :]).cast("q")
    library = os.fsdecode(content[_PATH].partition(b"\0")[0])
    return dict(zip(_BEFORE_PATH + _AFTER_PATH, numbers, strict=True)), library

"""`region`, `count` and `ready`. They record only in a process that a sweep started."""

from __future__ import annotations

import os
from functools import lru_cache

from perfkit.errors import unknown
from perfkit.record.region import CATEGORIES, Region

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from perfkit.record.recorder import Recorder

_UNRECORDED = Region()


@lru_cache(maxsize=1 << 15)
def region(name: str, category: str | None = None) -> Region:
    """Time a block or a function. Without a category, it takes that of the region around it."""
    if not isinstance(name, str) or not name.strip("/ "):
        raise TypeError(f'A region needs a name, as in region("assemble"), not {name!r}.')
    if category is not None and category not in CATEGORIES:
        raise unknown("category", str(category), CATEGORIES)
    return _recorder.region(name, category) if _recorder else _UNRECORDED


def count(name: str, amount: float = 1) -> None:
    """Add to a counter of the current region."""
    if _recorder:
        _recorder.count(name, amount)


def ready() -> None:
    """Say on every rank that set-up is over. The run is timed from the last rank's first call."""
    start_barrier = os.environ.get("PERFKIT_BARRIER_READY")
    if start_barrier and os.path.exists(start_barrier):
        with open(start_barrier, "rb") as pipe:
            pipe.read()
    if _recorder:
        _recorder.mark("ready")


_recorder: Recorder | None = None

if "PERFKIT_RECORD" in os.environ:
    from perfkit.record.process import start_recording

    _recorder = start_recording(os.environ["PERFKIT_RECORD"])

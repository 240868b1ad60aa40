"""All of an emulation's ranks must fit in this machine's memory at once."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.store.schema import Run
from perfkit.sweep.collect.raw import read_ranks
from perfkit.sweep.launch.files import Launch
from perfkit.sweep.machine import available_memory
from perfkit.sweep.plan.points import Point

AROUND_A_RANK = 6 << 20  # its supervisor, and the kernel's tables
LEAST_RANK = 4 << 20
USABLE = 0.9  # of the memory that is available
REMEDY = "Emulate fewer ranks or a smaller problem, and extend the curve with `perfkit fit`."


def estimate(point: Point, runs: Sequence[Run]) -> float:
    """Bytes for all ranks, from the series' two largest points so far; without any, the least."""
    known = {r.ranks: r.memory_bytes for r in runs if r.series == point.series and r.memory_bytes}
    sizes = sorted((ranks, size) for ranks, size in known.items() if ranks <= point.ranks)
    (fewer, less), (ranks, size) = [(0, 0), (0, 0), *sizes][-2:]
    per_rank = (size - less) / (ranks - fewer) if fewer or (ranks and point.plan.weak) else 0
    return size + max(per_rank, LEAST_RANK) * (point.ranks - ranks) + AROUND_A_RANK * point.ranks


def require_memory(point: Point, runs: Sequence[Run] = ()) -> None:
    needed, free = estimate(point, runs), USABLE * available_memory()
    if needed > free:
        raise PerfkitError(
            f"Emulating {point.ranks:,} ranks needs {'about' if runs else 'at least'} "
            f"{_gib(needed)} of memory, and {_gib(free)} is free. {REMEDY}"
        )


@contextmanager
def watching_memory(launch: Launch, raw: Path) -> Iterator[None]:
    """An estimate can be too low: end the ranks before the machine swaps or the kernel kills."""
    if not launch.emulation:
        yield
        return
    ranks = launch.record["ranks"]
    free, over, exceeded = available_memory(), threading.Event(), threading.Event()

    def watch() -> None:
        while not over.wait(0.05):
            if available_memory() < (1 - USABLE) * free:
                exceeded.set()
                for facts in (rank.facts for rank in read_ranks(raw)):
                    if facts["host"] == os.uname().nodename and "exit_code" not in facts:
                        with suppress(ProcessLookupError):
                            os.killpg(facts["pid"], signal.SIGKILL)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
    if exceeded.is_set():
        raise PerfkitError(
            f"Emulating {ranks:,} ranks needs more than the {_gib(USABLE * free)} of memory that "
            f"is free, so they were stopped. {REMEDY}"
        )


def _gib(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB"

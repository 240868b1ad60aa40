"""Carries out a job's launches side by side, from a start that they share with all other jobs."""

import contextlib
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from perfkit.ensemble.start_barrier import StartBarrier
from perfkit.record.rank import end_with_parent
from perfkit.record.start_barrier import ready_ranks
from perfkit.sweep.launch.files import Launch, Outcome
from perfkit.sweep.launch.process import python_module

PAUSE = 0.02  # seconds between two looks at the flags


@dataclass(frozen=True)
class LaunchGroup:
    """One launch, and the instances that it stands for at the start."""

    instances: Sequence[int]
    launch: Launch
    scratch: Path

    def is_ready(self) -> bool:
        assert self.launch.start_barrier
        return bool(ready_ranks(self.launch.start_barrier["ready"]) >= self.launch.record["ranks"])


@contextlib.contextmanager
def started(
    module: str, folders: Sequence[Path], logs: Sequence[str] = ()
) -> Iterator[list["subprocess.Popen[bytes]"]]:
    """A process for each folder, none of which outlives the block or this process."""
    processes = []
    try:
        for index, folder in enumerate(folders):
            with open(logs[index], "ab") if logs else contextlib.nullcontext() as log:
                process = subprocess.Popen(
                    [*python_module(module), str(folder)],
                    stdin=subprocess.DEVNULL,
                    stderr=log,
                    start_new_session=True,
                    preexec_fn=lambda: end_with_parent(signal.SIGTERM),
                )
            processes.append(process)
        yield processes
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()


def run_together(
    groups: Sequence[LaunchGroup], barrier: StartBarrier, start_timeout: float
) -> set[int]:
    """Leave an outcome for each group, and return the instances of any job that were absent.

    A launch's timeout runs from the start, so that waiting for others never uses it up.
    """
    for group in groups:
        replace(group.launch, timeout=None).save(group.scratch)
    began, logs = time.time(), [group.launch.output for group in groups]
    with started("perfkit.sweep.launch.execute", [p.scratch for p in groups], logs) as processes:
        running = list(zip(groups, processes, strict=True))
        absent = _await_start(running, barrier, start_timeout)
        start = time.monotonic()
        for group, process in running:
            if absent.intersection(group.instances):
                process.terminate()
        for group, process in running:
            timeout = group.launch.timeout
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout and max(0, start + timeout - time.monotonic()))
        late = [process.returncode is None for process in processes]
    for group, timed_out in zip(groups, late, strict=True):
        if not Outcome.read(group.scratch):
            problem = None if timed_out else "The process that launched it was killed."
            outcome = Outcome(began, time.time() - began, timed_out=timed_out, problem=problem)
            outcome.save(group.scratch)
    return absent


def _await_start(
    waiting: list[tuple[LaunchGroup, "subprocess.Popen[bytes]"]],
    barrier: StartBarrier,
    start_timeout: float,
) -> set[int]:
    deadline = time.monotonic() + start_timeout
    while (absent := barrier.absent()) is None:
        coming = []
        for group, process in waiting:
            if process.poll() is not None or group.is_ready():
                barrier.flag(group.instances)
            else:
                coming.append((group, process))
        waiting = coming
        if time.monotonic() > deadline or not (waiting or barrier.unflagged()):
            barrier.start(barrier.unflagged())
        time.sleep(PAUSE)
    return absent

"""Carries out a job's launches side by side, from a start that they share with all other jobs."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from perfkit.ensemble.flags import Flags
from perfkit.record.rank import end_with_parent
from perfkit.sweep.launch.files import Launch, Outcome

PAUSE = 0.02  # seconds between two looks at the flags


@dataclass(frozen=True)
class Party:
    """One launch, and the instances that it stands for at the start."""

    instances: Sequence[int]
    launch: Launch
    scratch: Path

    def is_ready(self) -> bool:
        assert self.launch.gate
        return len(os.listdir(self.launch.gate["ready"])) >= int(self.launch.record["ranks"])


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
                    [sys.executable, "-E", "-P", "-m", module, str(folder)],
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


def run_together(parties: Sequence[Party], flags: Flags, patience: float) -> set[int]:
    """Leave an outcome for each party, and return the instances of any job that were absent.

    A launch's timeout runs from the start, so that waiting for others never uses it up.
    """
    for party in parties:
        replace(party.launch, timeout=None).save(party.scratch)
    began, logs = time.time(), [party.launch.output for party in parties]
    with started("perfkit.sweep.launch.execute", [p.scratch for p in parties], logs) as processes:
        running = list(zip(parties, processes, strict=True))
        absent = _attend(running, flags, patience)
        start = time.monotonic()
        for party, process in running:
            if absent.intersection(party.instances):
                process.terminate()
        for party, process in running:
            timeout = party.launch.timeout
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout and max(0, start + timeout - time.monotonic()))
        late = [process.returncode is None for process in processes]
    for party, timed_out in zip(parties, late, strict=True):
        if not Outcome.read(party.scratch):
            problem = None if timed_out else "The process that launched it was killed."
            outcome = Outcome(began, time.time() - began, timed_out=timed_out, problem=problem)
            outcome.save(party.scratch)
    return absent


def _attend(
    waiting: list[tuple[Party, "subprocess.Popen[bytes]"]], flags: Flags, patience: float
) -> set[int]:
    deadline = time.monotonic() + patience
    while (absent := flags.absent()) is None:
        coming = []
        for party, process in waiting:
            if process.poll() is not None or party.is_ready():
                flags.flag(party.instances)
            else:
                coming.append((party, process))
        waiting = coming
        if time.monotonic() > deadline or not (waiting or flags.unflagged()):
            flags.start(flags.unflagged())
        time.sleep(PAUSE)
    return absent

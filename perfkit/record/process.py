"""Starts the recorder in a process that a sweep launched, and ties it to the interpreter."""

from __future__ import annotations

import atexit
import marshal
import os
import sys
import threading
import time

from perfkit.record import hooks
from perfkit.record.binding import Interposer, find_interposer
from perfkit.record.imports import Imports
from perfkit.record.recorder import Recorder

TYPE_CHECKING = False  # every rank pays for importing `typing`
if TYPE_CHECKING:
    from typing import Any


class RawFile:
    """Entries are written as they come, so that a killed run can still name its regions."""

    def __init__(self, path: str) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
        try:
            self.file: int | None = os.open(path, flags, 0o666)
        except OSError:  # the run has ended, or this process is on another host
            self.file = None

    def write(self, entry: dict[str, Any]) -> None:
        if self.file is not None:
            try:
                os.write(self.file, _packed(entry))
            except OSError:  # with no room the totals are lost, which the collector reports
                self.file = None

    def leave_to_parent(self) -> None:
        self.file = None


def start_recording(rank_stem: str) -> Recorder:
    stem, interposer = f"{rank_stem}.{os.getpid()}", find_interposer()
    raw, capacity = RawFile(f"{stem}.regions"), int(os.environ.get("PERFKIT_TRACE", 0))
    clock = interposer.clock if interposer else time.monotonic
    recorder = Recorder(raw.write, clock, interposer, capacity)

    def watch_jax(jax: Any) -> None:
        hooks.watch_jax(jax, recorder.compiling, recorder.wait_before_reading_clock)

    imports = Imports(recorder.importing)
    imports.after("jax", watch_jax)
    variables = hooks.watch_environment()

    def finish() -> None:
        recorder.finish()
        if not os.path.exists(f"{stem}.regions"):  # it has outlasted its run
            raw.file = None
        if raw.file is not None:
            with open(f"{stem}.used", "wb") as used:
                used.write(_packed({"modules": imports.files, "variables": list(variables)}))
        if recorder.spans and raw.file is not None:
            with open(f"{stem}.spans", "wb") as file:
                recorder.spans.tofile(file)
        if interposer:
            interposer.detach()

    def fail_at_once(status: int) -> None:
        """Skip a shutdown that would wait for ranks that wait for this one.

        The interposer can skip MPI's by itself, but not petsc4py's.
        """
        would_wait = [
            "petsc4py.PETSc",
            *([] if interposer and interposer.times_mpi else ["mpi4py.MPI"]),
        ]
        if raw.file is not None and any(module in sys.modules for module in would_wait):
            hooks.flush_open_files()
            os._exit(status)

    atexit.register(finish)
    hooks.on_failing_exit(fail_at_once)
    hooks.on_sudden_exit(finish)
    hooks.watch_wait(threading, "_shutdown", lambda ended: recorder.end_script() if ended else None)
    os.register_at_fork(after_in_child=raw.leave_to_parent)
    hooks.on_thread_start(recorder.start_thread)
    if interposer and interposer.times_mpi:
        _watch_waits_for_threads(interposer, imports)
    return recorder


def _watch_waits_for_threads(interposer: Interposer, imports: Imports) -> None:
    def watch(owner: object, name: str) -> None:
        hooks.watch_wait(owner, name, interposer.await_threads)

    watch(threading.Condition, "wait")  # events, queues and futures
    watch(threading.Thread, "join")
    watch(threading, "_shutdown")  # for those that outlast the script
    imports.after("asyncio.selector_events", lambda m: watch(m.selectors.DefaultSelector, "select"))


def _packed(entry: dict[str, Any]) -> bytes:
    """Twice, so that a reader of a stream of them takes each in one step."""
    return marshal.dumps(marshal.dumps(entry, 4), 4)

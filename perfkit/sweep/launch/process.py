"""Runs a launcher to its end, and ends it if it takes too long or perfkit is stopped."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import IO

from perfkit.errors import PerfkitError
from perfkit.record.rank import end_with_parent
from perfkit.sweep.launch.files import Launch

PATIENCE_SECONDS = 5  # for a launcher to end its ranks, before it is killed


def python_module(name: str) -> list[str]:
    """A command that runs it with this process's packages, whatever modules are loaded by then."""
    python = [sys.executable, "-E", "-P"]
    paths = [os.path.abspath(p) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p]
    if sys.flags.ignore_environment:  # this process was itself started that way
        paths = sys.path[: sys.path.index(os.path.dirname(os.__file__)) - 1]
    if not paths:
        return [*python, "-m", name]
    start = f"runpy.run_module({name!r}, run_name='__main__')"
    return [*python, "-c", f"import runpy, sys; sys.path[:0] = {paths!r}; {start}"]


def run_to_end(
    command: list[str],
    launch: Launch,
    environment: Mapping[str, str],
    spare: float = 0,
    should_stop: Callable[[], bool] = bool,
    pause: float = threading.TIMEOUT_MAX,
) -> int | None:
    """The exit status, or None if it was stopped. Output is added to the run's log.

    `should_stop` is asked after every `pause`.
    """
    with open(launch.output, "ab") as log:
        try:
            process = subprocess.Popen(
                command,
                cwd=launch.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if launch.echo else log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=lambda: end_with_parent(signal.SIGTERM),
            )
        except (FileNotFoundError, PermissionError) as error:
            raise PerfkitError(
                f"Cannot run the launcher {command[0]!r}: {error.strerror}. Check --mpiexec."
            ) from None

        def wait() -> None:
            if process.stdout:
                _echo(process.stdout, log)
            process.wait()

        waiter = threading.Thread(target=wait, daemon=True)  # unlike wait(timeout), never polls
        try:
            waiter.start()
            end = time.monotonic() + (launch.timeout or math.inf) + spare
            while waiter.is_alive() and (left := end - time.monotonic()) > 0:
                if should_stop():
                    break
                waiter.join(min(left, pause))
            return process.returncode
        finally:
            if process.returncode is None:
                _end(process)
            waiter.join(PATIENCE_SECONDS)


def _end(process: subprocess.Popen[bytes]) -> None:
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal_number)
            process.wait(PATIENCE_SECONDS)
            return


def _echo(pipe: IO[bytes], log: IO[bytes]) -> None:
    while chunk := os.read(pipe.fileno(), 1 << 16):
        log.write(chunk)
        log.flush()
        with contextlib.suppress(BrokenPipeError):
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()

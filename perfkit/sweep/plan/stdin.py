"""perfkit's own standard input, which rank 0 of every run may read in full."""

import ctypes
import fcntl
import os
import select
import stat
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.sweep.plan.options import Plan

LARGEST_PIPED = 1 << 26
LARGEST_COPIED = 1 << 20  # what Linux lets a user's pipe hold
PATIENCE_SECONDS = 1  # a pipe may never be closed, as under ssh or in CI


def redirected_file() -> str | None:
    """The file of `< deck`. A shell loop's half-read list is not one."""
    path = os.path.realpath("/dev/stdin")
    return os.path.relpath(path) if os.path.isfile(path) and _is_unread_file() else None


def with_piped(plans: list[Plan]) -> list[Plan]:
    """A pipe can be read only once, so the plans keep what it held.

    Unless `--stdin` asks for it, it is copied and not emptied: a loop around perfkit may want it.
    """
    given = plans[0].stdin
    if given == "-" or (given and Path(given).is_fifo()):
        with open(0 if given == "-" else given, "rb", closefd=given != "-") as pipe:
            content: bytes | None = pipe.read(LARGEST_PIPED + 1)
    elif given or not plans[0].command:
        return plans
    elif _is_unread_file():  # a here-document
        content = os.pread(0, LARGEST_PIPED + 1, 0)
    elif _is_stream():
        content = _copy_of_closed_pipe()
    else:
        return plans
    if content is None:
        return [replace(plan, stdin_withheld=True) for plan in plans]
    if len(content) > LARGEST_PIPED:
        raise PerfkitError(
            f"Standard input holds over {LARGEST_PIPED >> 20} MiB. Save it, and give --stdin FILE."
        )
    piped = os.fsdecode(content)
    return [replace(p, stdin=None, piped=piped) if p.stdin == given else p for p in plans]


def _is_stream() -> bool:
    with suppress(OSError):  # it may be closed
        return stat.S_IFMT(os.fstat(0).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)
    return False


def _is_unread_file() -> bool:
    return os.path.isfile(0) and os.path.getsize(0) > 0 and os.lseek(0, 0, os.SEEK_CUR) == 0


def _copy_of_closed_pipe() -> bytes | None:
    """None while something may still write to it."""
    if sys.platform != "linux" or not stat.S_ISFIFO(os.fstat(0).st_mode):
        return None
    reading, writing = os.pipe()
    with open(reading, "rb") as copy, open(writing, "wb") as end, suppress(OSError):
        for pipe in (writing, 0):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, LARGEST_COPIED)
        closing = select.poll()
        closing.register(0, select.POLLHUP)
        size = ctypes.c_size_t(LARGEST_COPIED)
        if (
            closing.poll(1000 * PATIENCE_SECONDS)
            and ctypes.CDLL(None).tee(0, writing, size, 0) >= 0
        ):
            end.close()
            return copy.read()
    return None

"""perfkit's own standard input, which rank 0 of every run reads in full."""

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
PATIENCE_SECONDS = 1  # a pipe that stays silent may never be closed, as under ssh or in CI


def redirected_file() -> str | None:
    """The file of `< deck`. A shell loop's half-read list is not one."""
    path = os.path.realpath("/dev/stdin")
    return os.path.relpath(path) if os.path.isfile(path) and _is_unread_file() else None


def with_piped(plans: list[Plan]) -> list[Plan]:
    """A pipe can be read only once, so the plans keep what it held."""
    given = plans[0].stdin
    if given == "-" or (given and Path(given).is_fifo()):
        source: str | int = 0 if given == "-" else given
    elif given or not plans[0].command or not (_is_pipe() or _is_unread_file()):
        return plans
    elif _caller_may_read_it() or not select.select([0], [], [], PATIENCE_SECONDS)[0]:
        return [replace(plan, stdin_withheld=True) for plan in plans]
    else:
        source = 0
    with open(source, "rb", closefd=source != 0) as pipe:
        content = pipe.read(LARGEST_PIPED + 1)
    if len(content) > LARGEST_PIPED:
        raise PerfkitError(
            f"Standard input holds over {LARGEST_PIPED >> 20} MiB. Save it, and give --stdin FILE."
        )
    piped = content.decode("latin-1")
    return [replace(p, stdin=None, piped=piped) if p.stdin == given else p for p in plans]


def _is_pipe() -> bool:
    with suppress(OSError):  # it may be closed
        return stat.S_IFMT(os.fstat(0).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)
    return False


def _is_unread_file() -> bool:
    return os.path.isfile(0) and os.path.getsize(0) > 0 and os.lseek(0, 0, os.SEEK_CUR) == 0


def _caller_may_read_it() -> bool:
    """Whether it is also the input of a script or a loop around perfkit, as in `ls | while read`.

    A mere wrapper, such as `timeout`, has perfkit's arguments at the end of its own.
    """
    process = Path("/proc", str(os.getppid()))
    arguments = os.fsencode(" ".join(sys.argv[1:]) + " ")
    with suppress(OSError):
        while os.path.samestat(os.fstat(0), (process / "fd" / "0").stat()):
            if not (process / "cmdline").read_bytes().replace(b"\0", b" ").endswith(arguments):
                return True
            process = Path("/proc", (process / "stat").read_text().rpartition(")")[2].split()[1])
    return False

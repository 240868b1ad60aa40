"""Locks on shared file systems."""

import fcntl
import os
import sys
from typing import IO


def lock_file(file: IO[str], *, wait: bool) -> None:
    """Cray's DVS has only the second kind of lock, and Lustre may be mounted with neither."""
    for lock in (fcntl.flock, fcntl.lockf):
        try:
            lock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            return
        except (BlockingIOError, PermissionError) as held:
            raise BlockingIOError from held
        except OSError:
            continue
    print(
        f"warning: {os.path.dirname(file.name)} has no file locks. Run one sweep at a time in it.",
        file=sys.stderr,
    )

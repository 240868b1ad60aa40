"""Keeps what one run writes to its `--log` file, before another run can write there too."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from perfkit.sweep.launch.files import Launch

COMPARED_BYTES = 1 << 20


def kept_log(scratch: Path) -> Path:
    """It does not exist if the run left the file alone."""
    return scratch / "log"


@contextmanager
def keeping_log(launch: Launch, scratch: Path) -> Iterator[None]:
    """A program may replace its log or add to it. What an earlier run wrote is left out."""
    log, size, written, ending = Path(launch.folder, launch.log or ""), 0, 0, b""
    if launch.log and log.is_file():
        with suppress(OSError), log.open("rb") as file:
            size, written = log.stat().st_size, log.stat().st_ctime_ns
            ending = _digest_before(file, size)
    yield
    if launch.log and log.is_file() and log.stat().st_ctime_ns != written:
        with suppress(PermissionError), log.open("rb") as file:
            appended = log.stat().st_size > size and _digest_before(file, size) == ending
            file.seek(size * appended)
            with kept_log(scratch).open("wb") as kept:
                shutil.copyfileobj(file, kept)


def _digest_before(file: BinaryIO, end: int) -> bytes:
    start = file.seek(max(0, end - COMPARED_BYTES))
    return hashlib.sha256(file.read(end - start)).digest()
